// The IR's own operators and those of users, in a listing.
#include <algorithm>

#include "api/custom.h"
#include "api/listing/call.h"
#include "ops/builders/control_flow.h"

namespace gk::api {
namespace {

using Entry = ir::Attributes::Entry;

template <class Enum>
std::optional<Enum> named(std::string_view name, Enum last) {
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    if (to_string(static_cast<Enum>(i)) == name) return static_cast<Enum>(i);
  }
  return {};
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

/// The name decides the type of an attribute where JSON cannot.
Entry to_entry(const Call& c, const Setting& setting) {
  const std::string& name = setting.key;
  if (is_among(name, {"dims", "values", "starts", "ends", "before", "after", "sizes", "counts", "defines"}))
    return {name, c.sizes(name)};
  if (is_among(name, {"size", "k"})) return {name, c.scope.translate(c.scope.symbols().read(setting))};
  if (is_among(name, {"epsilon", "scale"})) return {name, setting.as_real()};
  if (name == "type") return {name, setting.as_type()};
  if (is_among(name, {"fn", "combine"})) {
    const std::optional<Fn> fn = named(setting.as_text(), Fn::select);
    expect(fn == Fn::add || fn == Fn::mul || fn == Fn::min || fn == Fn::max,
           "{} must be add, mul, min or max", name);
    return {name, *fn};
  }
  switch (setting.kind) {
    case Setting::Kind::list: return {name, setting.as_ints()};
    case Setting::Kind::text: return {name, setting.text};
    case Setting::Kind::real: return {name, setting.real};
    default: return {name, setting.as_integer()};
  }
}

Results own(Call& c) {
  const std::string_view name = std::string_view(c.node.name()).substr(kOwnPrefix.size());
  ir::Instruction instruction{.op = named(name, Op::conv_transpose).value_or(Op::map), .inputs = c.all()};
  if (instruction.is(Op::map)) instruction.attributes.set({"fn", named(name, Fn::select).value()});
  // Other attributes may use the sizes that it defines.
  if (c.has("defines")) c.sizes("defines");
  for (const Setting& setting : c.node.operation.attributes.items) {
    if (setting.key != "results") instruction.attributes.set(to_entry(c, setting));
  }
  const std::size_t bodies = instruction.is(Op::branch) ? 2 : instruction.is(Op::loop) ? 1 : 0;
  expect(c.node.bodies.size() == bodies, "it takes {} modules, but got {}", bodies, c.node.bodies.size());
  if (bodies == 0) return {{c.b.remake(instruction, instruction.inputs)}};

  for (const Setting& shape : c.setting("results").as_list()) instruction.tuple.push_back(c.shape(shape));
  for (const Block* block : c.node.bodies) {
    std::vector<std::pair<std::string, ir::Type>> parameters;
    for (const Node* parameter : block->parameters())
      parameters.emplace_back(parameter->parameter_name(), parameter->type);
    ir::Module& body = *instruction.modules.emplace_back(std::make_shared<ir::Module>());
    for (const Value output : c.scope.lower_body(c.node, *block, parameters, body))
      body.add_output(format("result{}", body.outputs().size()), output);
    body.remove_dead_code();
  }
  for (const Value captured : c.scope.captures(c.node)) instruction.inputs.push_back(captured);
  return {ops::add_control_flow(c.b, instruction), true};
}

Value custom(Call& c) {
  const Values inputs = c.all();
  std::vector<ir::Type> types;
  for (const Value input : inputs) types.push_back(input->type);
  const auto op = std::dynamic_pointer_cast<const UserOperator>(ref::find_custom(c.node.name()));
  GK_ASSERT(op);
  UserOperator::Declaration declared = op->declare(types);
  for (std::int64_t i = 0; i < std::ssize(inputs); ++i) {
    if (node_of(c.node.inputs[i]).name() == "allocate" && std::ranges::count(declared.writes, i) == 0)
      declared.writes.push_back(i);
  }
  // With no other place for its result, it may well use an operand's.
  if (declared.writes.empty()) declared.writes = ops::axis_range(0, std::ssize(inputs));
  return c.b.make(Op::custom, inputs,
                  {{"name", c.node.name()},
                   {"dims", declared.type.dims},
                   {"type", declared.type.dtype},
                   {"writes", declared.writes},
                   {"defines", declared.defines}});
}

}  // namespace

const Definition& custom_definition() {
  static const Definition definition{"", 0, kAnyCount, custom};
  return definition;
}

const Definition* own_definition(std::string_view name) {
  static const Definition definition{"", 0, kAnyCount, own, nullptr, kAnyCount};
  if (!name.starts_with(kOwnPrefix)) return nullptr;
  name.remove_prefix(kOwnPrefix.size());
  const bool is_operator =
      named(name, Op::conv_transpose) && !is_among(name, {"param", "constant", "map", "get"});
  return is_operator || named(name, Fn::select) ? &definition : nullptr;
}

}  // namespace gk::api
