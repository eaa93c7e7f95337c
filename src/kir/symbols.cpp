#include "kir/plan.h"

namespace gk::kir {
namespace {

struct Collector {
  std::vector<Expr> variables;

  template <class... Parts>
  void add_all(const Parts&... parts) {
    (add(parts), ...);
  }

  template <class Part>
  void add(const std::vector<Part>& parts) {
    for (const Part& part : parts) add(part);
  }

  void add(Expr expr) { collect_variables(expr, variables); }
  void add(const Axis& axis) { add(axis.extent); }
  void add(const Node& node) { add_all(node.expr, node.limit); }
  void add(const Store& store) { add(store.offset); }
  void add(const View& view) { add_all(view.offset, view.dims, view.strides); }
  void add(const Loops& /*loops*/) {}
  void add(const Matmul& matmul) { add_all(matmul.a, matmul.b); }
  void add(const Conv& conv) { add_all(conv.x, conv.w, conv.out, conv.before, conv.after); }
  void add(const GroupNorm& norm) { add(norm.x); }
  void add(const Sweep& sweep) { add_all(sweep.x, sweep.bounds, sweep.out); }
  void add(const Attention& attention) {
    add_all(attention.q, attention.k, attention.v, attention.out);
    if (attention.bias) add(*attention.bias);
    if (attention.key_bias) add(*attention.key_bias);
  }
};

}  // namespace

std::vector<Expr> symbols_of(const Plan& plan, const Kernel& kernel) {
  Collector collector;
  collector.add_all(kernel.axes, kernel.reduce_axes, kernel.nodes, kernel.stores);
  for (const Kernel& rows : kernel.prologue) collector.add_all(rows.nodes, rows.stores);
  std::visit([&](const auto& anchor) { collector.add(anchor); }, kernel.anchor);
  for (const std::vector<BufferId>& buffers : {reads(kernel), writes(kernel)}) {
    for (const BufferId id : buffers) collector.add(plan.buffers[id].elements);
  }
  std::erase_if(collector.variables, [](Expr variable) { return variable.kind() != Expr::Kind::symbol; });
  return collector.variables;
}

}  // namespace gk::kir
