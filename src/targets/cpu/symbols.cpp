#include "targets/cpu/symbols.h"

namespace gk::cpu {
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
  void add(const kir::Axis& axis) { add(axis.extent); }
  void add(const kir::Node& node) { add_all(node.expr, node.limit); }
  void add(const kir::Store& store) { add(store.offset); }
  void add(const kir::View& view) { add_all(view.offset, view.dims, view.strides); }
  void add(const kir::Loops& /*loops*/) {}
  void add(const kir::Matmul& matmul) { add_all(matmul.a, matmul.b); }
  void add(const kir::Conv& conv) { add_all(conv.x, conv.w, conv.out, conv.before, conv.after); }
  void add(const kir::GroupNorm& norm) { add(norm.x); }
  void add(const kir::Attention& attention) {
    add_all(attention.q, attention.k, attention.v, attention.out);
    if (attention.bias) add(*attention.bias);
  }
};

}  // namespace

std::vector<Expr> symbols_of(const kir::Plan& plan, const kir::Kernel& kernel) {
  Collector collector;
  collector.add_all(kernel.axes, kernel.reduce_axes, kernel.nodes, kernel.stores);
  std::visit([&](const auto& anchor) { collector.add(anchor); }, kernel.anchor);
  for (const std::vector<kir::BufferId>& buffers : {reads(kernel), writes(kernel)}) {
    for (const kir::BufferId id : buffers) collector.add(plan.buffers[id].elements);
  }
  std::erase_if(collector.variables, [](Expr variable) { return variable.kind() != Expr::Kind::symbol; });
  return collector.variables;
}

}  // namespace gk::cpu
