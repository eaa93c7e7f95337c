#include <algorithm>

#include "passes/axes.h"
#include "passes/rules.h"

namespace gk::passes {
namespace {

/// Each function here computes a value from the operands of the broadcasts that it reads. Broadcasting the
/// result gives the value.

/// For maps, converts and concatenations. `kept_axis` is left at its full size.
Value shrink_operands(Builder& builder, Value value, std::int64_t kept_axis = -1) {
  Ints repeated = ops::axis_range(0, value->rank());
  std::erase_if(repeated, [&](std::int64_t axis) {
    return axis == kept_axis || value->dim(axis) == 1 ||
           std::ranges::any_of(value->inputs, [&](Value x) { return unbroadcast(x)->dim(axis) != 1; });
  });
  if (repeated.empty()) return nullptr;

  Values operands;
  for (const Value operand : value->inputs) {
    Dims dims = operand->dims();
    for (const std::int64_t axis : repeated) dims[axis] = 1;
    operands.push_back(builder.broadcast(unbroadcast(operand), dims));
  }
  return builder.remake(*value, operands);
}

Value shrink_reshape(Builder& builder, Value value) {
  const Value full = value->inputs[0];
  const Value small = full->inputs[0];
  Dims dims = value->dims();
  for (const AxisGroup& group : reshape_groups(full->dims(), value->dims())) {
    const auto every_axis = [&](const auto& test) { return std::ranges::all_of(group.from, test); };
    if (every_axis([&](std::int64_t axis) { return small->dim(axis) == 1; })) {
      for (const std::int64_t axis : group.to) dims[axis] = 1;
    } else if (group.from.size() == 1 && group.to.size() == 1) {
      dims[group.to[0]] = small->dim(group.from[0]);
    } else if (!every_axis([&](std::int64_t axis) { return small->dim(axis) == full->dim(axis); })) {
      return nullptr;
    }
  }
  return builder.reshape(small, dims);
}

Value shrink_slice(Builder& builder, Value value) {
  const Value full = value->inputs[0];
  const Value small = full->inputs[0];
  std::vector<Stride> strides = strides_of(value);
  for (std::int64_t axis = 0; axis < value->rank(); ++axis) {
    Stride& stride = strides[axis];
    if (small->dim(axis) == 1 || (stride.size == full->dim(axis) && stride.step == 1)) {
      stride = {0, small->dim(axis)};
    } else if (small->dim(axis) != full->dim(axis)) {
      return nullptr;  // Only the run knows whether this axis is repeated.
    }
  }
  return make_slice(builder, small, strides);
}

Value shrink_gather(Builder& builder, Value value) {
  const std::int64_t axis = value->attributes.integer("axis");
  Value table = value->inputs[0];
  if (unbroadcast(table)->dim(axis) == table->dim(axis)) table = unbroadcast(table);
  Value indices = value->inputs[1];
  if (may_drop_repeats(value, unbroadcast(indices)->elements())) indices = unbroadcast(indices);
  const Values operands{table, indices};
  return operands == value->inputs ? nullptr : builder.remake(*value, operands);
}

Value shrink(Builder& builder, Value value) {
  if (std::ranges::none_of(value->inputs, [](Value operand) { return operand->is(Op::broadcast); }))
    return nullptr;
  switch (value->op) {
    case Op::map:
    case Op::convert:
    case Op::bitcast: return shrink_operands(builder, value);
    case Op::concat: return shrink_operands(builder, value, value->attributes.integer("axis"));
    case Op::transpose: return builder.remake(*value, {unbroadcast(value->inputs[0])});
    case Op::reshape: return shrink_reshape(builder, value);
    case Op::slice: return shrink_slice(builder, value);
    case Op::gather: return shrink_gather(builder, value);
    default: return nullptr;
  }
}

}  // namespace

Value sink_broadcast(Builder& builder, Value value) {
  const Value small = shrink(builder, value);
  return small == nullptr ? nullptr : builder.broadcast(small, value->dims());
}

}  // namespace gk::passes
