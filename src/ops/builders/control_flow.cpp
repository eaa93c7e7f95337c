#include "ops/builders/control_flow.h"

#include "base/error.h"
#include "ops/builders/shape.h"

namespace gk::ops {
namespace {

constexpr std::int64_t max_unrolled_steps = 4;

Values unroll(Builder& b, std::int64_t count, Values state, const Values& captured, const Step& step) {
  std::vector<Values> scanned;
  for (std::int64_t iteration = 0; iteration < count; ++iteration) {
    const Values results = step(b, b.integer(iteration), state, captured);
    state.assign(results.begin(), results.begin() + std::ssize(state));
    scanned.resize(results.size() - state.size());
    for (std::size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(results[state.size() + i]);
  }
  for (const Values& parts : scanned) state.push_back(stack(b, parts, 0));
  return state;
}

}  // namespace

Values add_control_flow(Builder& b, const ir::Instruction& instruction) {
  Value tuple = b.remake(instruction, instruction.inputs);
  Values parts;
  for (std::int64_t i = 0; i < std::ssize(instruction.tuple); ++i) {
    parts.push_back(b.make(Op::get, {tuple}, {{"index", i}}));
  }
  return parts;
}

Values repeat(Builder& b, Expr count, const Values& state, const Values& captured, const Step& step) {
  if (count.is_constant() && count.value() > 0 && count.value() <= max_unrolled_steps) {
    return unroll(b, count.value(), state, captured, step);
  }
  const auto body = std::make_shared<ir::Module>();
  Builder inner(*body, b.origin());
  ir::Instruction loop{
      .op = Op::loop, .attributes = {{"carried", std::ssize(state)}, {"defines", Dims{}}}, .modules = {body}};
  const auto pass = [&](Value value) {
    loop.inputs.push_back(value);
    return inner.param(format("operand{}", loop.inputs.size()), value->type);
  };
  Value iteration = pass(b.size_value(count));
  body->add_output("condition", pass(b.integer(1, DType::boolean)));
  Values inner_state;
  for (Value value : state) inner_state.push_back(pass(value));
  // A target can prepare weights only where it sees that they are constant.
  Values inner_captured = captured;
  for (Value& value : inner_captured) {
    if (value != nullptr) value = value->is(Op::constant) ? inner.constant(value->literal) : pass(value);
  }

  for (Value result : step(inner, iteration, inner_state, inner_captured)) {
    const std::size_t index = loop.tuple.size();
    const bool is_state = index < state.size();
    body->add_output(format("result{}", index),
                     is_state ? inner.reshape(result, state[index]->dims()) : result);
    loop.tuple.push_back(is_state ? state[index]->type
                                  : ir::Type{result->dtype(), joined({count}, result->dims())});
  }
  body->remove_dead_code();
  return add_control_flow(b, loop);
}

}  // namespace gk::ops
