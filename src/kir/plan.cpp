// Questions that targets ask of a kernel.
#include "kir/plan.h"

#include <algorithm>
#include <bit>

#include "kir/indexing.h"
#include "kir/unique.h"

namespace gk::kir {
namespace {

using Kind = Node::Kind;

std::vector<const View*> operand_views(const Kernel& kernel) {
  if (const auto* matmul = std::get_if<Matmul>(&kernel.anchor)) {
    std::vector<const View*> views{&matmul->a, &matmul->b};
    if (matmul->int4) views.push_back(&matmul->int4->scales);
    if (matmul->int4 && matmul->int4->zeros) views.push_back(&*matmul->int4->zeros);
    return views;
  }
  if (const auto* conv = std::get_if<Conv>(&kernel.anchor)) return {&conv->x, &conv->w};
  if (const auto* norm = std::get_if<GroupNorm>(&kernel.anchor)) return {&norm->x};
  if (const auto* sweep = std::get_if<Sweep>(&kernel.anchor)) {
    std::vector<const View*> views{&sweep->x};
    for (const View& bound : sweep->bounds) views.push_back(&bound);
    return views;
  }
  const auto* attention = std::get_if<Attention>(&kernel.anchor);
  if (attention == nullptr) return {};
  std::vector<const View*> views{&attention->q, &attention->k, &attention->v};
  if (attention->bias) views.push_back(&*attention->bias);
  if (attention->key_bias) views.push_back(&*attention->key_bias);
  return views;
}

int parts_of(const Kernel& kernel) {
  const auto* matmul = std::get_if<Matmul>(&kernel.anchor);
  return matmul == nullptr ? 1 : matmul->parts;
}

void collect_addends(const Kernel& kernel, NodeId id, std::vector<const Node*>& addends) {
  const Node& node = kernel.nodes[id];
  if (node.kind == Kind::apply && node.fn == Fn::add && addends.size() < 4) {
    for (const NodeId arg : node.args) collect_addends(kernel, arg, addends);
  } else {
    addends.push_back(&node);
  }
}

bool is_library_activation(const Node& node) {
  return node.kind == Kind::apply &&
         (node.fn == Fn::tanh || (node.fn >= Fn::sigmoid && node.fn <= Fn::gelu_tanh));
}

Expr view_bytes(const View& view) {
  Expr bytes = static_cast<std::int64_t>(size_of(view.type));
  for (std::size_t axis = 0; axis < view.dims.size(); ++axis) {
    if (view.strides[axis] != 0) bytes = bytes * view.dims[axis];
  }
  return bytes;
}

Expr access_bytes(const Plan& plan, const Kernel& kernel, BufferId id, Expr offset, NodeId guard = kNone) {
  const bool indirect = std::any_of(kernel.nodes.begin(), kernel.nodes.end(), [&](const Node& node) {
    return node.kind == Kind::bind_index && offset.contains(node.expr);
  });
  Expr points = 1;
  for (const std::vector<Axis>* axes : {&kernel.axes, &kernel.reduce_axes}) {
    for (const Axis& axis : *axes) {
      const bool is_guarded = guard != kNone && &axis == &kernel.axes.back();
      if (indirect || offset.contains(axis.variable))
        points = points * (is_guarded ? kernel.nodes[guard].limit : axis.extent);
    }
  }
  const Buffer& buffer = plan.buffers[id];
  return min(points, buffer.elements) * static_cast<std::int64_t>(size_of(buffer.type));
}

}  // namespace

bool Node::operator==(const Node& other) const {
  // Comparing bits tells 0 from -0, and lets NaN equal itself.
  return kind == other.kind && type == other.type && expr == other.expr && args == other.args &&
         fn == other.fn && limit == other.limit && buffer == other.buffer && via == other.via &&
         as == other.as && std::bit_cast<std::uint64_t>(real) == std::bit_cast<std::uint64_t>(other.real) &&
         integer == other.integer;
}

std::vector<BufferId> reads(const Kernel& kernel) {
  std::vector<BufferId> buffers;
  for (const View* view : operand_views(kernel)) add_once(buffers, view->buffer);
  for (const Node& node : kernel.nodes) {
    if (node.kind == Kind::load) add_once(buffers, node.buffer);
  }
  for (const Kernel& rows : kernel.prologue) {
    std::erase(buffers, rows.stores.front().buffer);
    for (const BufferId buffer : reads(rows)) add_once(buffers, buffer);
  }
  const auto* norm = std::get_if<GroupNorm>(&kernel.anchor);
  if (norm != nullptr && norm->moments) buffers.push_back(norm->moments->buffer);
  return buffers;
}

const View* direct_output(const Kernel& kernel) {
  if (const auto* attention = std::get_if<Attention>(&kernel.anchor)) return &attention->out;
  const auto* sweep = std::get_if<Sweep>(&kernel.anchor);
  return sweep != nullptr ? &sweep->out : nullptr;
}

std::vector<BufferId> writes(const Kernel& kernel) {
  if (const View* out = direct_output(kernel)) return {out->buffer};
  std::vector<BufferId> buffers;
  for (const Store& store : kernel.stores) add_once(buffers, store.buffer);
  for (const Kernel& rows : kernel.prologue) buffers.push_back(rows.stores.front().buffer);
  if (kernel.moments) buffers.push_back(kernel.moments->buffer);
  return buffers;
}

std::optional<View> as_view(const Plan& plan, const Kernel& kernel, BufferId buffer, Expr expr) {
  std::optional<View> view = linear_view(expr, kernel.axes);
  if (view) {
    view->buffer = buffer;
    view->type = plan.buffers[buffer].type;
  }
  return view;
}

std::optional<SimpleEpilogue> as_simple_epilogue(const Plan& plan, const Kernel& kernel) {
  if (kernel.stores.size() != 1 || parts_of(kernel) != 1) return std::nullopt;
  const auto rows_at = [&](BufferId buffer, Expr offset) {
    const std::optional<View> view = as_view(plan, kernel, buffer, offset);
    const bool usable =
        view && view->strides.back() == 1 && compute_type(view->type) == DType::f32 && !runs_backward(*view);
    return usable ? view : std::nullopt;
  };
  const Store& store = kernel.stores.front();
  if (store.guard != kNone) return std::nullopt;
  const std::optional<View> out = rows_at(store.buffer, store.offset);
  if (!out) return std::nullopt;

  SimpleEpilogue epilogue{.out = *out};
  NodeId sum = store.value;
  if (is_library_activation(kernel.nodes[sum])) {
    epilogue.activation = kernel.nodes[sum].fn;
    sum = kernel.nodes[sum].args[0];
  }
  std::vector<const Node*> addends;
  collect_addends(kernel, sum, addends);
  if (std::erase_if(addends, [](const Node* node) { return node->kind == Kind::anchor; }) != 1)
    return std::nullopt;
  for (const Node* node : addends) {
    if (node->kind != Kind::load || !node->args.empty()) return std::nullopt;
    const std::optional<View> view = rows_at(node->buffer, node->expr);
    if (!view) return std::nullopt;
    const bool per_column =
        std::all_of(view->strides.begin(), view->strides.end() - 1, [](Expr s) { return s == 0; });
    std::optional<View>& slot = per_column && !epilogue.bias ? epilogue.bias : epilogue.residual;
    if (slot) return std::nullopt;
    slot = view;
  }
  return epilogue;
}

Expr bytes_moved(const Plan& plan, const Kernel& kernel) {
  Expr bytes = 0;
  for (const View* view : operand_views(kernel)) bytes = bytes + view_bytes(*view);
  if (const View* out = direct_output(kernel)) return bytes + view_bytes(*out);
  for (const Node& node : kernel.nodes) {
    if (node.kind == Kind::load) bytes = bytes + access_bytes(plan, kernel, node.buffer, node.expr);
  }
  for (const Store& store : kernel.stores)
    bytes = bytes + access_bytes(plan, kernel, store.buffer, store.offset, store.guard);
  for (const Kernel& rows : kernel.prologue) bytes = bytes + bytes_moved(plan, rows);
  return bytes;
}

Expr operation_count(const Kernel& kernel) {
  const Expr points = product(extents_of(kernel.axes)) * product(extents_of(kernel.reduce_axes));
  if (const auto* matmul = std::get_if<Matmul>(&kernel.anchor))
    return points * matmul->a.dims.back() * (2 * matmul->parts);
  if (const auto* conv = std::get_if<Conv>(&kernel.anchor))
    return points * product(std::span(conv->w.dims).subspan(1)) * 2;
  if (const auto* attention = std::get_if<Attention>(&kernel.anchor)) {
    return (product(attention->q.dims) + product(attention->out.dims)) * attention->k.dims[2] * 2;
  }
  if (const auto* sweep = std::get_if<Sweep>(&kernel.anchor)) return product(sweep->x.dims);
  return points * std::count_if(kernel.nodes.begin(), kernel.nodes.end(), [](const Node& node) {
           return node.kind == Kind::apply || node.kind == Kind::reduce;
         });
}

}  // namespace gk::kir
