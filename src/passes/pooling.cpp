#include "passes/pooling.h"

#include <cmath>

#include "ops/fold.h"

namespace gk::passes {

using ir::Op;
using ir::Value;

Value MaxPool::apply(ops::Builder& builder, Value x) const {
  for (const Value step : steps) {
    ir::Attributes attributes = step->attributes;
    attributes.erase("type");
    ir::Values operands{x};
    if (step->is(Op::pad)) operands.push_back(builder.scalar(x->dtype(), -HUGE_VAL));
    x = builder.make(step->op, operands, attributes);
  }
  return x;
}

std::optional<MaxPool> as_max_pool(Value value) {
  MaxPool pool{value};
  const auto take = [&](Op op) {
    const Value step = pool.input;
    if (!step->is(op) || (step != value && !step->used_once())) return false;
    const Value source = step->inputs[0];
    if (step->rank() < 3 || source->rank() < 3 || source->dim(0) != step->dim(0) ||
        source->dim(1) != step->dim(1))
      return false;
    pool.steps.insert(pool.steps.begin(), step);
    pool.input = source;
    return true;
  };
  if (!take(Op::reshape) || !take(Op::reduce) || pool.steps[0]->attributes.fn() != ir::Fn::max ||
      !take(Op::window))
    return std::nullopt;
  // Any other fill would have to be quantized too.
  const auto is_lowest = [](Value fill) {
    const double lowest = is_float(fill->dtype()) ? -max_value(DType::f16) : max_value(fill->dtype()) - 255;
    return ops::known_scalar(fill).value_or(HUGE_VAL) <= lowest;
  };
  if (pool.input->is(Op::pad) && is_lowest(pool.input->inputs[1])) take(Op::pad);
  return pool;
}

}  // namespace gk::passes
