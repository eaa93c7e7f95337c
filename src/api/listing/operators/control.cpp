// Operators that run modules.
#include <algorithm>
#include <set>

#include "api/listing/call.h"
#include "ops/builders/control_flow.h"
#include "ops/builders/slicing.h"

namespace gk::api {
namespace {

using Parameters = std::vector<std::pair<std::string, ir::Type>>;

/// MIGraphX gives operands to the parameters of these operators' modules in the order of their names.
std::set<std::string> parameter_names(const Call& c, std::size_t operands) {
  std::set<std::string> names;
  for (const Block* body : c.node.bodies) {
    for (const Node* parameter : body->parameters()) names.insert(parameter->parameter_name());
  }
  expect(names.size() == operands, "it has {} operands for {} parameters", operands, names.size());
  return names;
}

Results inline_module(Call& c) {
  std::unordered_map<std::string, Value> arguments;
  for (const std::string& name : parameter_names(c, c.count())) arguments.emplace(name, c[arguments.size()]);
  const Values outputs = c.scope.lower(*c.node.bodies[0], arguments);
  expect(!outputs.empty(), "its module is empty");
  return {outputs, outputs.size() > 1};
}

bool is_defined_in(const ir::Module& body, Expr size) {
  std::vector<Expr> symbols;
  collect_variables(size, symbols);
  return std::ranges::any_of(symbols, [&](Expr symbol) { return body.definer(symbol) != nullptr; });
}

Results finish(Call& c, ir::Instruction instruction, const Dims& defined) {
  for (const Value captured : c.scope.captures(c.node)) instruction.inputs.push_back(captured);
  for (const auto& body : instruction.modules) body->remove_dead_code();
  instruction.attributes.set({"defines", defined});
  return {ops::add_control_flow(c.b, instruction), true};
}

Results branch(Call& c) {
  ir::Instruction instruction{.op = Op::branch, .inputs = c.all()};
  instruction.inputs[0] = c.b.convert(c.scalar(0), DType::boolean);
  Parameters own;
  for (const std::string& name : parameter_names(c, c.count() - 1))
    own.emplace_back(name, c[own.size() + 1]->type);
  std::vector<Values> sides;
  for (const Block* block : c.node.bodies) {
    ir::Module& body = *instruction.modules.emplace_back(std::make_shared<ir::Module>());
    for (const Value output : sides.emplace_back(c.scope.lower_body(c.node, *block, own, body)))
      body.add_output(format("result{}", body.outputs().size()), output);
  }
  expect(sides[0].size() == sides[1].size(), "its modules have {} and {} outputs", sides[0].size(),
         sides[1].size());
  Dims defined;
  for (std::size_t i = 0; i < sides[0].size(); ++i) {
    ir::Type type = sides[0][i]->type;
    const ir::Type& other = sides[1][i]->type;
    expect(type.dtype == other.dtype && type.dims.size() == other.dims.size(), "its modules give {} and {}",
           type, other);
    for (std::size_t axis = 0; axis < type.dims.size(); ++axis) {
      if (type.dims[axis] != other.dims[axis] || is_defined_in(*instruction.modules[0], type.dims[axis]))
        type.dims[axis] = defined.emplace_back(Expr::fresh("size"));
    }
    instruction.tuple.push_back(type);
  }
  return finish(c, instruction, defined);
}

/// The module maps (iteration, condition, carried...) to (condition, carried..., scanned...).
Results loop(Call& c) {
  const Block& block = *c.node.bodies[0];
  const Nodes parameters = block.parameters();
  expect(parameters.size() == c.count(), "it has {} operands for {} parameters", c.count(),
         parameters.size());
  const std::size_t carried = c.count() - 2;
  const auto body = std::make_shared<ir::Module>();
  ir::Instruction instruction{.op = Op::loop, .inputs = c.all(), .modules = {body}};
  instruction.attributes.set({"carried", static_cast<std::int64_t>(carried)});
  instruction.inputs[0] = c.b.convert(c.scalar(0), DType::i64);
  instruction.inputs[1] = c.b.convert(c.scalar(1), DType::boolean);
  Parameters own;
  for (const Node* parameter : parameters)
    own.emplace_back(parameter->parameter_name(), instruction.inputs[own.size()]->type);
  const Values outputs = c.scope.lower_body(c.node, block, own, *body);
  expect(outputs.size() > carried, "its module must give a condition and {} carried values", carried);

  Builder inner(*body, c.b.origin());
  body->add_output("condition", inner.convert(inner.reshape(outputs[0], {}), DType::boolean));
  Dims defined;
  if (outputs.size() > carried + 1) defined.push_back(Expr::fresh("iterations"));
  for (std::size_t i = 0; i + 1 < outputs.size(); ++i) {
    const Value output = outputs[i + 1];
    ir::Type type = i < carried ? c[i + 2]->type : output->type;
    expect(output->dtype() == type.dtype, "carried value {} starts as {}, but becomes {}", i, type,
           output->type);
    body->add_output(format("result{}", i), inner.reshape(output, type.dims));
    for (Expr& size : type.dims) {
      if (is_defined_in(*body, size)) size = defined.emplace_back(Expr::fresh("size"));
    }
    if (i >= carried) type.dims.insert(type.dims.begin(), defined[0]);
    instruction.tuple.push_back(type);
  }
  Results results = finish(c, instruction, defined);
  const Ints backwards = c.ints("scan_output_directions");
  for (std::size_t i = 0; i < backwards.size() && carried + i < results.values.size(); ++i) {
    if (backwards[i] != 0) results.values[carried + i] = ops::flip(c.b, results.values[carried + i], 0);
  }
  return results;
}

Value get_tuple_elem(Call& c) {
  const Results& tuple = c.operands[0];
  const std::int64_t index = c.integer("index");
  expect(tuple.is_tuple, "its operand is no tuple");
  expect(index >= 0 && index < std::ssize(tuple.values), "there is no part {} among {}", index,
         tuple.values.size());
  return tuple.values[index];
}

}  // namespace

std::vector<Definition> control_operators() {
  return {
      {"get_tuple_elem", 1, 1, get_tuple_elem, "{index: 0}"},
      {"group", 0, kAnyCount, inline_module, R"({tag: ""})", 1},
      {"if", 1, kAnyCount, branch, "{}", 2},
      {"loop", 2, kAnyCount, loop, "{max_iterations: 10, scan_output_directions: []}", 1},
      {"pointwise", 1, kAnyCount, inline_module, "{}", 1},
  };
}

}  // namespace gk::api
