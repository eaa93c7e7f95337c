#include "api/listing/call.h"

#include <algorithm>

namespace gk::api {

Value Call::optional(std::size_t index) const {
  if (index >= count() || operands[index].values.empty()) return nullptr;
  expect(!operands[index].is_tuple, "operand {} is a tuple: take a part of it with get_tuple_elem", index);
  return operands[index].values[0];
}

Value Call::operator[](std::size_t index) const {
  const Value value = optional(index);
  expect(value != nullptr, "operand {} is missing", index);
  return value;
}

Values Call::all() const {
  Values values;
  while (values.size() < count()) values.push_back((*this)[values.size()]);
  return values;
}

bool Call::has(std::string_view name) const {
  const Setting* value = node.operation.attributes.find(name);
  return value != nullptr && value->kind != Setting::Kind::null &&
         (value->kind != Setting::Kind::list || !value->items.empty());
}

Dims Call::sizes(std::string_view name) const {
  Dims result;
  for (const Setting& size : setting(name).as_list())
    result.push_back(scope.translate(scope.symbols().read(size)));
  return result;
}

ir::Type Call::shape(const Setting& shape) const {
  ir::Type type = scope.symbols().read_shape(shape);
  for (Expr& size : type.dims) size = scope.translate(size);
  return type;
}

std::size_t Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const Setting& value = setting(name);
  const std::size_t position = value.kind == Setting::Kind::text
                                   ? std::ranges::find(choices, value.text) - choices.begin()
                                   : value.as_integer();
  expect(position < choices.size(), "{} must be one of {}, but is {}", name, join(choices), to_json(value));
  return position;
}

Value apply(Builder& b, Scope& scope, const Operation& operation, const Values& operands) {
  const Definition& definition = definition_of(operation);
  expect(definition.bodies == 0 && operands.size() >= definition.least_operands &&
             operands.size() <= definition.most_operands,
         "{} cannot be applied to {} operands", operation.name, operands.size());
  const Node node{{}, operation};
  Call call{b, scope, node, {}};
  for (const Value operand : operands) call.operands.push_back({{operand}});
  return definition.rule(call).values.at(0);
}

}  // namespace gk::api
