#include "kir/anchors.h"

#include <algorithm>

#include "ops/narrow.h"

namespace gk::kir {
namespace {

using Layout = Operand::Layout;
using ops::axis_range;

Expr product_of(const Dims& dims, std::int64_t first, std::int64_t last) {
  return product(std::span(dims).subspan(first, last - first));
}

/// 0, 2, 3, ..., 1
Ints channels_last(std::int64_t rank) {
  Ints order = axis_range(1, rank);
  order.front() = 0;
  order.push_back(1);
  return order;
}

/// An operand or the result of a matmul as {outer, inner, rows, columns}. With one right-hand matrix for all
/// batches, they are just more rows.
Dims matrix_dims(Value matmul, Value value) {
  const Dims& dims = value->dims();
  const std::int64_t rank = value->rank();
  if (matmul->inputs[1]->rank() == 2) return {1, 1, product_of(dims, 0, rank - 1), dims.back()};
  return {product_of(dims, 0, rank - 3), dims[rank - 3], dims[rank - 2], dims.back()};
}

/// The index in [n, c, space...] of the element at `index` in `dims`, which flatten [n, space...] and end in
/// c.
Index image_index(Value image, const Index& index, const Dims& dims) {
  Dims pixels = image->dims();
  pixels.erase(pixels.begin() + 1);
  Index result = reshape_index({index.begin(), index.end() - 1}, {dims.begin(), dims.end() - 1}, pixels);
  result.insert(result.begin() + 1, index.back());
  return result;
}

Dims norm_dims(Value norm) { return {norm->dim(0), product_of(norm->dims(), 2, norm->rank()), norm->dim(1)}; }

Operand as_it_is(Value value, Ints order, Layout layout) {
  std::vector<Axis> axes = make_axes(value->dims());
  return {value, axes, variables_of(axes), std::move(order), layout};
}

Operand as_matrices(Value matmul, Value value, Ints order, Layout layout) {
  const Dims dims = matrix_dims(matmul, value);
  std::vector<Axis> axes = make_axes(dims);
  return {value, axes, reshape_index(variables_of(axes), dims, value->dims()), std::move(order), layout};
}

/// Whether the axes are dense in `order`, but that the second innermost may skip elements if `gaps`.
bool is_dense(View& view, const Ints& order, bool gaps) {
  Expr expected = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    Expr& stride = view.strides[*axis];
    if (view.dims[*axis] == 1) continue;
    if (axis != order.rbegin() && std::exchange(gaps, false) && provably_le(expected, stride))
      expected = stride;
    if (stride != expected) return false;
    expected = expected * view.dims[*axis];
  }
  return true;
}

/// Gives each axis of size 1 the stride that it would have in a dense array, which vendor libraries expect.
void fill_unit_strides(View& view, const Ints& order) {
  Expr next = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (view.dims[*axis] == 1) view.strides[*axis] = next;
    next = view.strides[*axis] * view.dims[*axis];
  }
}

}  // namespace

bool is_depthwise(const ir::Instruction& conv) {
  const std::int64_t groups = conv.attributes.integer("groups");
  return groups > 1 && conv.inputs[1]->dim(0) == groups && conv.inputs[1]->dim(1) == 1;
}

std::optional<View> Operand::view_at(Expr offset, std::int64_t alignment_bytes) const {
  std::optional<View> view = linear_view(offset, axes);
  if (!view) return std::nullopt;
  view->type = value->dtype();
  if (runs_backward(*view)) return std::nullopt;
  fill_unit_strides(*view, order);
  if (layout == Layout::any) return view;

  std::int64_t unit_axis = order.back();
  if (layout == Layout::matrix && view->strides[unit_axis] != 1) unit_axis = order[order.size() - 2];
  if (view->strides[unit_axis] != 1) return std::nullopt;
  if (layout >= Layout::pixels && !is_dense(*view, order, layout == Layout::pixels)) return std::nullopt;
  return is_aligned(*view, unit_axis, alignment_bytes) ? view : std::nullopt;
}

Ints Operand::order_for(const Base& base) const {
  // Each axis of the base goes where the innermost of our axes that moves it is.
  Ints depths(base.index.size(), -1);
  for (std::size_t axis = 0; axis < depths.size(); ++axis) {
    for (std::int64_t depth = 0; depth < std::ssize(order); ++depth) {
      const Axis& ours = axes[order[depth]];
      if (ours.extent != 1 && base.index[axis].contains(ours.variable)) depths[axis] = depth;
    }
  }
  Ints result = axis_range(0, std::ssize(depths));
  std::stable_sort(result.begin(), result.end(),
                   [&](std::int64_t a, std::int64_t b) { return depths[a] < depths[b]; });
  return result;
}

bool Operand::suits_base(std::int64_t alignment_bytes) const {
  const Base base = look_through_views(value, index);
  return view_at(dot(base.index, strides_in_order(base.value->dims(), order_for(base))), alignment_bytes)
      .has_value();
}

std::vector<Operand> operands_of(Value anchor, bool packed) {
  const Values& inputs = anchor->inputs;
  std::vector<Operand> operands;
  if (anchor->is(Op::matmul)) {
    const bool needs_rows = packed && ops::is_narrow_product(*anchor);
    operands.push_back(
        as_matrices(anchor, inputs[0], {0, 1, 2, 3}, needs_rows ? Layout::rows : Layout::matrix));
    for (Value input : std::span(inputs).subspan(1)) {
      operands.push_back(packed ? as_matrices(anchor, input, {0, 1, 3, 2}, Layout::rows)
                                : as_matrices(anchor, input, {0, 1, 2, 3}, Layout::matrix));
    }
  } else if (anchor->is(Op::conv)) {
    operands.push_back(as_it_is(inputs[0], channels_last(anchor->rank()), Layout::pixels));
    Ints order = channels_last(anchor->rank());
    if (packed && is_depthwise(*anchor)) std::swap(order.front(), order.back());
    operands.push_back(as_it_is(inputs[1], order, packed ? Layout::dense : Layout::any));
  } else if (anchor->is(Op::attention)) {
    for (Value input : inputs) operands.push_back(as_it_is(input, {0, 1, 2, 3}, Layout::rows));
  } else if (is_sweep(anchor)) {
    for (Value input : inputs) operands.push_back(as_it_is(input, axis_range(0, input->rank()), Layout::any));
  } else {
    const Domain domain = domain_of(anchor, 1);
    operands.push_back({inputs[0], domain.axes, domain.index, {0, 1, 2}, Layout::rows});
  }
  return operands;
}

Domain domain_of(Value anchor, int parts) {
  if (anchor->is(Op::matmul)) {
    const Dims whole = matrix_dims(anchor, anchor);
    Dims dims = whole;
    dims.back() = floor_div(dims.back(), parts);
    std::vector<Axis> axes = make_axes(dims);
    return {axes, reshape_index(variables_of(axes), whole, anchor->dims())};
  }
  if (anchor->is(Op::attention) || is_sweep(anchor)) return {};
  const Dims three = norm_dims(anchor);
  const Dims dims = anchor->is(Op::norm) ? three : Dims{three[0] * three[1], three[2]};
  std::vector<Axis> axes = make_axes(dims);
  return {axes, image_index(anchor, variables_of(axes), dims)};
}

void set_anchor(Kernel& kernel, Value anchor, const std::vector<View>& operands, int parts) {
  const ir::Attributes& attributes = anchor->attributes;
  if (anchor->is(Op::matmul)) {
    Matmul matmul{operands[0], operands[1], parts};
    if (ops::is_int4_product(*anchor)) {
      matmul.int4 = Int4{attributes.integer("int4_group"), operands[2],
                         operands.size() > 3 ? std::optional(operands[3]) : std::nullopt};
    }
    kernel.anchor = std::move(matmul);
  } else if (anchor->is(Op::conv)) {
    kernel.anchor = Conv{operands[0],
                         operands[1],
                         {anchor->dims().begin() + 2, anchor->dims().end()},
                         attributes.ints("strides"),
                         attributes.ints("dilations"),
                         attributes.dims("before"),
                         attributes.dims("after"),
                         attributes.integer("groups")};
  } else if (anchor->is(Op::attention)) {
    const auto bound = [&](const char* name) {
      return attributes.has(name) ? std::optional(attributes.integer(name)) : std::nullopt;
    };
    kernel.anchor = Attention{operands[0],
                              operands[1],
                              operands[2],
                              operands.size() > 3 ? std::optional(operands[3]) : std::nullopt,
                              {},
                              attributes.real("scale"),
                              attributes.flag("causal"),
                              attributes.flag("zero_masked"),
                              1,
                              attributes.has("softcap") ? attributes.real("softcap") : 0,
                              operands.size() > 4 ? std::optional(operands[4]) : std::nullopt,
                              bound("behind"),
                              bound("ahead")};
  } else if (is_sweep(anchor)) {
    kernel.anchor = Sweep{.op = anchor->op,
                          .x = operands[0],
                          .bounds = {operands.begin() + 1, operands.end()},
                          .axis = anchor->is(Op::nms) ? 1 : attributes.integer("axis"),
                          .fn = anchor->is(Op::scan) ? attributes.fn() : Fn::add,
                          .largest = attributes.flag("largest")};
  } else {
    kernel.anchor = GroupNorm{operands[0], attributes.integer("groups"), attributes.real("epsilon")};
  }
}

}  // namespace gk::kir
