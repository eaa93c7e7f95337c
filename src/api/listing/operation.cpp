#include "api/listing/operation.h"

#include <map>

#include "api/listing/call.h"
#include "base/error.h"
#include "ref/custom.h"

namespace gk::api {
namespace {

using Table = std::map<std::string, Definition, std::less<>>;

Table make_table(std::initializer_list<std::vector<Definition>> families) {
  Table table;
  for (const std::vector<Definition>& family : families) {
    for (const Definition& definition : family) table.emplace(definition.name, definition);
  }
  return table;
}

const Table& operators() {
  static const Table table = make_table({elementwise_operators(), layout_operators(), indexing_operators(),
                                         layer_operators(), control_operators()});
  return table;
}

const Table& macros() {
  static const Table table = make_table({macro_definitions()});
  return table;
}

std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  for (const auto& [name, definition] : table) names.push_back(name);
  return names;
}

Setting with_defaults(const Operation& operation, const Setting& given) {
  if (given.kind != Setting::Kind::null && given.kind != Setting::Kind::object)
    fail(ErrorKind::invalid_input, "expected attributes by name, but got {}", to_json(given));
  const char* defaults = definition_of(operation).defaults;
  Setting attributes = defaults == nullptr ? operation.attributes : parse_setting(defaults);
  for (const Setting& member : given.items) {
    if (defaults != nullptr && attributes.find(member.key) == nullptr) {
      std::vector<std::string> names;
      for (const Setting& known : attributes.items) names.push_back(known.key);
      fail(ErrorKind::invalid_input, "{} has no attribute {}: it has {}", operation.name, quote(member.key),
           names.empty() ? "none" : join(names));
    }
    attributes.set(member.key, member);
  }
  return attributes;
}

}  // namespace

const Definition& definition_of(const Operation& operation) {
  const Table& table = operation.is_macro ? macros() : operators();
  if (!operation.is_macro && ref::find_custom(operation.name)) return custom_definition();
  if (const auto found = table.find(operation.name); found != table.end()) return found->second;
  if (const Definition* own = own_definition(operation.name)) return *own;
  fail(ErrorKind::invalid_input, "there is no operator {}{}", quote(operation.name),
       macros().contains(operation.name) ? ", but there is a macro of that name"
                                         : ": `graphkiln op --list` names them all");
}

Operation Operation::make(const std::string& name, const Setting& given) {
  Operation operation{.name = name};
  operation.attributes = with_defaults(operation, given);
  return operation;
}

Operation Operation::make_macro(const std::string& name, const Setting& given) {
  Operation operation{.name = name, .is_macro = macros().contains(name)};
  operation.attributes = with_defaults(operation, given);
  return operation;
}

std::vector<std::string> operator_names() { return names_in(operators()); }
std::vector<std::string> macro_names() { return names_in(macros()); }

}  // namespace gk::api
