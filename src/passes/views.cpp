#include <algorithm>

#include "passes/axes.h"
#include "passes/rules.h"

namespace gk::passes {
namespace {

/// For a reshape that only merges axes, the axes of its operand that make up each of its own. Operand axes of
/// size 1 are left out.
std::optional<std::vector<Ints>> merged_axes(Value reshape) {
  std::vector<Ints> sources(reshape->rank());
  for (const AxisGroup& group : reshape_groups(reshape->inputs[0]->dims(), reshape->dims())) {
    if (group.to.size() != 1) return std::nullopt;
    sources[group.to[0]] = group.from;
  }
  return sources;
}

/// transpose(reshape(x)), up to a reshape, as one transpose of x. Exporters swap the last axes of keys so.
Value transpose_before_merging(Builder& builder, Value transpose) {
  const Value reshape = transpose->inputs[0];
  const auto sources = merged_axes(reshape);
  if (!sources) return nullptr;
  const Value x = reshape->inputs[0];
  Ints moved;
  for (const std::int64_t axis : transpose->attributes.ints("permutation")) {
    moved.insert(moved.end(), (*sources)[axis].begin(), (*sources)[axis].end());
  }
  Ints permutation;
  auto next = moved.begin();
  for (std::int64_t axis = 0; axis < x->rank(); ++axis)
    permutation.push_back(x->dim(axis) == 1 ? axis : *next++);
  return builder.transpose(x, permutation);
}

Value simplify_reshape(Builder& builder, Value value) {
  const Value x = value->inputs[0];
  if (x->dims() == value->dims()) return x;
  if (x->is(Op::reshape)) return builder.reshape(x->inputs[0], value->dims());
  if (x->is(Op::transpose) && x->inputs[0]->is(Op::reshape)) {
    if (const Value moved = transpose_before_merging(builder, x))
      return builder.reshape(moved, value->dims());
  }
  return nullptr;
}

Value simplify_transpose(Builder& builder, Value value) {
  const Value x = value->inputs[0];
  Ints permutation = value->attributes.ints("permutation");
  if (x->is(Op::transpose)) {
    for (std::int64_t& axis : permutation) axis = x->attributes.ints("permutation")[axis];
    return builder.transpose(x->inputs[0], permutation);
  }
  std::erase_if(permutation, [&](std::int64_t axis) { return x->dim(axis) == 1; });
  return std::ranges::is_sorted(permutation) ? builder.reshape(x, value->dims()) : nullptr;
}

Value simplify_broadcast(Builder& builder, Value value) {
  const Value x = value->inputs[0];
  if (x->dims() == value->dims()) return x;
  return x->is(Op::broadcast) ? builder.broadcast(x->inputs[0], value->dims()) : nullptr;
}

Value slice_of_slice(Builder& builder, Value inner, std::vector<Stride> strides) {
  const std::vector<Stride> first = strides_of(inner);
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    // An empty slice may start just past the end, which would be out of bounds once scaled by a step.
    if (first[axis].step != 1 && !provably_le(1, strides[axis].size)) return nullptr;
    strides[axis].start = first[axis].start + strides[axis].start * first[axis].step;
    strides[axis].step *= first[axis].step;
  }
  return make_slice(builder, inner->inputs[0], strides);
}

Value slice_of_concat(Builder& builder, Value concat, std::vector<Stride> strides) {
  const std::int64_t axis = concat->attributes.integer("axis");
  Stride& stride = strides[axis];
  if (stride.step != 1) return nullptr;
  for (const Value part : concat->inputs) {
    if (!provably_le(0, stride.start)) break;
    if (provably_le(stride.start + stride.size, part->dim(axis))) return make_slice(builder, part, strides);
    stride.start = stride.start - part->dim(axis);
  }
  return nullptr;
}

Value simplify_slice(Builder& builder, Value value) {
  const Value x = value->inputs[0];
  const std::vector<Stride> strides = strides_of(value);
  const auto is_whole = [](const Stride& stride) { return stride.start == 0 && stride.step == 1; };
  if (x->dims() == value->dims() && std::ranges::all_of(strides, is_whole)) return x;
  if (x->is(Op::slice)) return slice_of_slice(builder, x, strides);
  if (x->is(Op::concat)) return slice_of_concat(builder, x, strides);
  return nullptr;
}

Value simplify_concat(Builder& builder, Value value) {
  const std::int64_t axis = value->attributes.integer("axis");
  Values parts = value->inputs;
  std::erase_if(parts, [&](Value part) { return part->dim(axis) == 0; });
  if (parts.size() == 1) return parts[0];
  return parts.empty() || parts.size() == value->inputs.size() ? nullptr : builder.remake(*value, parts);
}

}  // namespace

Value simplify_view(Builder& builder, Value value) {
  switch (value->op) {
    case Op::reshape: return simplify_reshape(builder, value);
    case Op::transpose: return simplify_transpose(builder, value);
    case Op::broadcast: return simplify_broadcast(builder, value);
    case Op::slice: return simplify_slice(builder, value);
    case Op::concat: return simplify_concat(builder, value);
    case Op::pad: return value->inputs[0]->dims() == value->dims() ? value->inputs[0] : nullptr;
    default: return nullptr;
  }
}

}  // namespace gk::passes
