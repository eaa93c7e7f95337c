#include <optional>

#include "ops/fold.h"
#include "passes/axes.h"
#include "passes/positions.h"
#include "passes/rules.h"

namespace gk::passes {
namespace {

Value decide_comparison(Builder& builder, Value value) {
  const auto margin = mask_margin(value, any_position(value->dims()));
  if (!margin) return nullptr;
  if (provably_le(0, *margin)) return builder.full(value->dims(), DType::boolean, 1);
  return provably_lt(*margin, 0) ? builder.full(value->dims(), DType::boolean, 0) : nullptr;
}

Value decide_equality(Builder& builder, Value value) {
  const Dims position = any_position(value->dims());
  const auto left = element_at(value->inputs[0], position);
  const auto right = left ? element_at(value->inputs[1], position) : std::nullopt;
  return left && left == right ? builder.full(value->dims(), DType::boolean, 1) : nullptr;
}

/// As the count of breaks in a run of positions is, by which models look for packed sequences.
bool sums_zeros(Value value) {
  return value->is(Op::scan) && value->attributes.fn() == Fn::add && is_integer(value->dtype()) &&
         ops::known_scalar(value->inputs[0]) == 0.0;
}

/// Indices that, apart from being repeated along some axes, count through one stride in row-major order.
struct Run {
  Stride stride;
  Dims dims;  ///< Those of the indices, with 1 where they repeat.
};

std::optional<Run> as_run(Value indices) {
  const Dims position = any_position(indices->dims());
  const auto formula = element_at(indices, position);
  if (!formula) return std::nullopt;

  Run run{{*formula, 1}, Dims(position.size(), 1)};
  for (std::size_t axis = position.size(); axis-- > 0;) {
    if (position[axis].is_constant() || !formula->contains(position[axis])) continue;
    const auto step = coefficient(*formula, position[axis]);
    if (!step) return std::nullopt;
    if (run.stride.size == 1) run.stride.step = step->constant().value_or(0);
    if (run.stride.step <= 0 || *step != run.stride.size * run.stride.step) return std::nullopt;
    run.dims[axis] = indices->dims()[axis];
    run.stride.start = run.stride.start - *step * position[axis];
    run.stride.size = run.stride.size * run.dims[axis];
  }
  return run.stride.start.has_index() ? std::nullopt : std::optional(run);
}

Value gather_as_view(Builder& builder, Value gather) {
  if (gather->elements() == 0) return nullptr;
  const auto run = as_run(gather->inputs[1]);
  if (!run || !may_drop_repeats(gather, run->stride.size)) return nullptr;
  const Value table = gather->inputs[0];
  const std::int64_t axis = gather->attributes.integer("axis");
  const Expr length = table->dim(axis);

  auto [start, size, step] = run->stride;
  const Expr span = (size - 1) * step;
  if (provably_lt(start, 0) && provably_lt(start + span, 0)) {
    start = start + length;
  } else if (!provably_le(0, start)) {
    return nullptr;
  }
  // An index out of range fails the run that reaches it, not the compilation.
  if (provably_lt(start, 0) || provably_le(length, start + span)) return nullptr;

  Dims dims(table->dims().begin(), table->dims().begin() + axis);
  dims.insert(dims.end(), run->dims.begin(), run->dims.end());
  dims.insert(dims.end(), table->dims().begin() + axis + 1, table->dims().end());
  return builder.broadcast(builder.reshape(builder.slice(table, axis, start, size, step), dims),
                           gather->dims());
}

}  // namespace

Value simplify_indexing(Builder& builder, Value value) {
  if (value->is(Op::gather)) return gather_as_view(builder, value);
  if (sums_zeros(value)) return builder.full(value->dims(), value->dtype(), 0);
  if (value->is(Fn::equal)) return decide_equality(builder, value);
  const bool compares = value->is(Fn::less) || value->is(Fn::less_equal);
  return compares && is_integer(value->inputs[0]->dtype()) ? decide_comparison(builder, value) : nullptr;
}

}  // namespace gk::passes
