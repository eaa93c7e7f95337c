// torch.cond and torch.while_loop.
#include "ops/builders/control_flow.h"

#include <limits>

#include "import/aten/call.h"
#include "import/aten/node.h"

namespace gk::aten {
namespace {

Values inlined(Builder& b, Scope scope, const Body& body, const Values& operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) scope.define(body.parameters.at(i), {operands[i]});
  import_calls(b.module(), scope, body.calls);
  Values results;
  for (const Term& result : body.results) results.push_back(scope.value(b, result));
  return results;
}

Value truth(Builder& b, Value x) { return b.reshape(b.convert(x, DType::boolean), {}); }

/// A new body of a branch or loop, whose parameters follow the instruction's operands from `first` on.
class Inside {
 public:
  Inside(Node& n, ir::Instruction& instruction, std::size_t first)
      : b_(*instruction.modules.emplace_back(std::make_shared<ir::Module>()), n.b.origin()),
        operands_(instruction.inputs),
        next_(first) {}

  Builder& builder() { return b_; }

  Value pass(Value value) {
    if (next_ == operands_.size()) operands_.push_back(value);
    return b_.param(format("operand{}", next_++), value->type);
  }

  /// A target can prepare weights only where it sees that they are constant.
  Value capture(Value value) { return value->is(Op::constant) ? b_.constant(value->literal) : pass(value); }

  Scope capture(const Scope& outer) {
    return outer.nested([&](Value scalar) { return capture(scalar); });
  }

  void finish(const Values& results) {
    for (std::size_t i = 0; i < results.size(); ++i)
      b_.module().add_output(format("result{}", i), results[i]);
    b_.module().remove_dead_code();
  }

 private:
  Builder b_;
  Values& operands_;
  std::size_t next_;
};

Values branch(Node& n) {
  ir::Instruction instruction{.op = Op::branch, .inputs = {truth(n.b, n.tensor("condition"))}};
  Dims defined;
  for (const std::optional<Declaration>& result : n.call.results) {
    if (!result) continue;
    // PyTorch gives a new symbol to a size in which the two sides differ.
    for (const Term& dim : result->dims) {
      if (!n.scope.awaits(dim)) continue;
      n.scope.take_as_given(dim);
      defined.push_back(n.scope.size(n.b, dim));
    }
    instruction.tuple.push_back({result->type, n.scope.sizes(n.b, result->dims)});
  }
  instruction.attributes = {{"defines", defined}};
  for (const Body& body : n.call.bodies) {
    Inside inside(n, instruction, 1);
    Values operands = n.tensors("captured");
    for (Value& operand : operands) operand = inside.capture(operand);
    const Values results = inlined(inside.builder(), inside.capture(n.scope), body, operands);
    Values wanted;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (n.wants(i)) wanted.push_back(results[i]);
    }
    inside.finish(wanted);
  }
  const Values wanted = ops::add_control_flow(n.b, instruction);
  Values results;
  auto next = wanted.begin();
  for (std::size_t i = 0; i < n.call.results.size(); ++i) results.push_back(n.wants(i) ? *next++ : nullptr);
  return results;
}

Values loop(Node& n) {
  const auto goes_on = [&](Builder& b, const Scope& scope, Values state, const Values& captured) {
    state.insert(state.end(), captured.begin(), captured.end());
    return truth(b, inlined(b, scope, n.call.bodies.at(0), state).at(0));
  };
  Values state = n.tensors("carried");
  Values captured = n.tensors("captured");
  ir::Instruction instruction{.op = Op::loop,
                              .attributes = {{"carried", std::ssize(state)}, {"defines", Dims{}}}};
  Inside inside(n, instruction, 0);
  inside.pass(n.b.integer(std::numeric_limits<std::int64_t>::max()));
  inside.pass(goes_on(n.b, n.scope, state, captured));
  for (Value& value : state) {
    instruction.tuple.push_back(value->type);
    value = inside.pass(value);
  }
  for (Value& value : captured) value = inside.capture(value);
  const Scope scope = inside.capture(n.scope);

  state.insert(state.end(), captured.begin(), captured.end());
  Values results = inlined(inside.builder(), scope, n.call.bodies.at(1), state);
  results.insert(results.begin(), goes_on(inside.builder(), scope, results, captured));
  inside.finish(results);
  return ops::add_control_flow(n.b, instruction);
}

}  // namespace

Operators control_flow_operators() { return {{"cond", branch}, {"while_loop", loop}}; }

}  // namespace gk::aten
