#include "passes/statistics.h"

#include "ops/fold.h"
#include "passes/terms.h"

namespace gk::passes {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;

/// Whether every element of a float is this size.
bool holds_size(Value value, Expr size) {
  while (value->is(Op::broadcast) || value->is(Op::reshape) || value->is(Op::convert))
    value = value->inputs[0];
  return value->is(Op::dim_value) && ops::known_sizes(value) == Dims{size};
}

}  // namespace

Value skip_wrapping(Value value) {
  value = skip_float_converts(value);
  while (value->is(Op::broadcast) || value->is(Op::reshape)) value = skip_float_converts(value->inputs[0]);
  return value;
}

Value averaged_sum(Value value) {
  value = skip_wrapping(value);
  const auto scaled_sum = as_scaled(value);
  if (!scaled_sum && !value->is(Fn::div)) return nullptr;
  const Value sum = skip_wrapping(scaled_sum ? scaled_sum->operand : value->inputs[0]);
  if (!sum->is(Op::reduce) || sum->attributes.fn() != Fn::add || sum->elements() != value->elements())
    return nullptr;

  Expr count = 1;
  for (const std::int64_t axis : sum->attributes.ints("axes")) count = count * sum->inputs[0]->dim(axis);
  if (!scaled_sum) return holds_size(value->inputs[1], count) ? sum : nullptr;
  if (!count.is_constant()) return nullptr;
  // A looser test would take the unbiased variance of a long row for the plain one.
  const DType precision = value->dtype() == DType::f64 ? DType::f64 : DType::f32;
  return is_near(scaled_sum->scalar * static_cast<double>(count.value()), 1, precision) ? sum : nullptr;
}

}  // namespace gk::passes
