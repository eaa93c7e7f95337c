// From a listing to the IR.
#include <algorithm>

#include "api/listing/call.h"

namespace gk::api {
namespace {

void check_counts(const Definition& definition, const Node& node) {
  const std::size_t least = definition.least_operands;
  const std::size_t most = definition.most_operands;
  const std::string range = most == kAnyCount ? " or more" : most > least ? format(" to {}", most) : "";
  expect(node.inputs.size() >= least && node.inputs.size() <= most, "it takes {}{} operands, but got {}",
         least, range, node.inputs.size());
  expect(definition.bodies == kAnyCount || node.bodies.size() == definition.bodies,
         "it takes {} modules, but got {}", definition.bodies, node.bodies.size());
}

std::string describe(const Node& node) {
  std::vector<std::string> operands;
  for (const Value input : node.inputs) operands.push_back(format("{}", input->type));
  return format("{}({})", node.name(), join(operands, "; "));
}

/// A target can prepare weights only where it sees that they are constant, so bodies get their own.
bool is_passed(Value value) { return !value->is(Op::constant); }

}  // namespace

void Scope::stand_in(const Node& node) {
  Results results{{}, node.is_tuple};
  for (const ir::Instruction& result : node.stand_ins) results.values.push_back(module_.add(result));
  results_.emplace(&node, results);
}

const Results& Scope::results_of(const Node& node) const {
  const auto found = results_.find(&node);
  expect(found != results_.end(), "it uses {} of module {}, which has not run by then", node.origin,
         quote(node.block->name));
  return found->second;
}

Results Scope::lower(const Node& node) {
  Builder b(module_, node.origin);
  if (node.is(Op::constant) && node.name() == "@literal") return {{b.constant(node.literal)}};
  try {
    const Definition& definition = definition_of(node.operation);
    check_counts(definition, node);
    Call call{b, *this, node, {}};
    for (const Value input : node.inputs) call.operands.push_back(results_of(node_of(input)));
    return definition.rule(call);
  } catch (const Error& error) {
    // The IR's own operators take their attributes unchecked, so its internal errors are the caller's too.
    const bool is_callers = error.kind() == ErrorKind::invalid_model ||
                            (error.kind() == ErrorKind::internal && node.name().starts_with(kOwnPrefix));
    fail(is_callers ? ErrorKind::invalid_input : error.kind(), "{}: {}", describe(node), error.what());
  }
}

Values Scope::lower(const Block& block, const std::unordered_map<std::string, Value>& arguments) {
  for (const Node* node : block.order()) {
    if (node == block.result) continue;
    const Results& results = results_[node] =
        node->is(Op::param) ? Results{{arguments.at(node->parameter_name())}} : lower(*node);
    for (std::size_t i = 0; i < std::min(results.values.size(), node->stand_ins.size()); ++i) {
      const Dims& shown = node->stand_ins[i].dims();
      const Dims& actual = results.values[i]->dims();
      for (std::size_t axis = 0; axis < std::min(shown.size(), actual.size()); ++axis) {
        const bool is_defined_here =
            actual[axis].kind() == Expr::Kind::symbol && module_.definer(actual[axis]) != nullptr;
        if (is_defined_here && shown[axis] != actual[axis] && shown[axis].kind() == Expr::Kind::symbol &&
            module_.definer(shown[axis]) == nullptr && translate(shown[axis]) == shown[axis]) {
          renamed_.emplace_back(shown[axis], actual[axis]);
        }
      }
    }
  }
  for (const ir::Requirement& requirement : block.requirements) module_.require(requirement);
  Values outputs;
  for (const Node* output : block.outputs()) {
    const Results& results = results_of(*output);
    for (const Value value : results.values) {
      outputs.push_back(value);
      if (!results.is_tuple) break;
    }
  }
  return outputs;
}

Values Scope::captures(const Node& owner) const {
  Values passed;
  for (const Node* node : captured_by(owner.bodies))
    std::ranges::copy_if(results_of(*node).values, std::back_inserter(passed), is_passed);
  return passed;
}

Values Scope::lower_body(const Node& owner, const Block& block,
                         const std::vector<std::pair<std::string, ir::Type>>& own, ir::Module& body) const {
  Scope inner(body, symbols_);
  inner.renamed_ = renamed_;
  Builder b(body, owner.origin);
  std::unordered_map<std::string, Value> arguments;
  for (const auto& [name, type] : own) arguments[name] = b.param(name, type);
  for (const Node* node : captured_by(owner.bodies)) {
    Results& results = inner.results_[node] = results_of(*node);
    for (Value& value : results.values)
      value = is_passed(value) ? b.param(node->origin, value->type) : b.constant(value->literal);
  }
  // MIGraphX gives a scalar one axis.
  for (const Node* parameter : block.parameters()) {
    Value& argument = arguments.at(parameter->parameter_name());
    if (parameter->elements() == 1) argument = b.reshape(argument, parameter->dims());
    argument = b.convert(argument, parameter->dtype());
  }
  return inner.lower(block, arguments);
}

ir::Module lower(Listing& listing) {
  ir::Module module;
  const Block& main = listing.main();
  std::unordered_map<std::string, Value> arguments;
  for (const Node* parameter : main.parameters())
    arguments[parameter->parameter_name()] =
        Builder(module).param(parameter->parameter_name(), parameter->type);
  const Values outputs = Scope(module, listing.symbols()).lower(main, arguments);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const bool is_named = outputs.size() == main.output_names.size() && !main.output_names[i].empty();
    module.add_output(is_named ? main.output_names[i] : format("output_{}", i), outputs[i]);
  }
  module.remove_dead_code();
  return module;
}

}  // namespace gk::api
