#include "ops/builders/linear_attention.h"

#include "ops/builders/attention.h"
#include "ops/builders/control_flow.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"

namespace gk::ops {

LinearAttention linear_attention(Builder& b, const LinearAttentionInputs& inputs, bool keep_states) {
  const Expr heads = inputs.v->dim(1);
  Values sequences{repeat_heads(b, inputs.q, max(inputs.q->dim(1), heads)), repeat_heads(b, inputs.k, heads),
                   inputs.v, inputs.decay, inputs.rate};
  for (Value& sequence : sequences) {
    if (sequence == nullptr) continue;
    sequence = b.convert(sequence, DType::f32);
    // The step must be legal even if it never runs.
    if (sequence->dim(2) == 0) sequence = b.pad(sequence, Dims(4), {0, 0, 1, 0});
  }
  const Step step = [&](Builder& body, Value token, const Values& carried, const Values& captured) {
    // One token's vector, as a row or a column of the state.
    const auto vector = [&](std::size_t index, std::int64_t unit_axis) {
      return body.unsqueeze(body.gather(captured[index], token, 2), unit_axis);
    };
    Value state = carried[0];
    if (captured[3] != nullptr) state = map_onto(body, Fn::mul, state, body.map(Fn::exp, {vector(3, 3)}));
    Value update = vector(2, 2);
    if (captured[4] != nullptr)
      update = body.mul(vector(4, 2), body.sub(update, body.matmul(vector(1, 2), state)));
    state = map_onto(body, Fn::add, state, body.mul(vector(1, 3), update));
    Value output = body.matmul(vector(0, 2), repeat_heads(body, state, captured[0]->dim(1)));
    Values results{state, body.squeeze(output, 2)};
    if (keep_states) results.push_back(state);
    return results;
  };
  const Values results = repeat(b, inputs.v->dim(2), {b.convert(inputs.state, DType::f32)}, sequences, step);
  return {move_axis(b, results[1], 0, 2), results[0], keep_states ? results[2] : nullptr};
}

}  // namespace gk::ops
