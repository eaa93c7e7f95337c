// The text form of a listing.
#include <unordered_map>

#include "api/listing/source.h"
#include "base/format.h"
#include "ir/print.h"

namespace gk::api {
namespace {

using Names = std::unordered_map<const ir::Instruction*, std::string>;

std::string setting_text(const Setting& setting) {
  if (setting.kind == Setting::Kind::real) return ir::real_text(setting.real);
  if (setting.kind == Setting::Kind::text) return ir::escaped(setting.text);
  if (setting.kind == Setting::Kind::flag) return std::to_string(setting.integer);
  if (setting.kind != Setting::Kind::list && setting.kind != Setting::Kind::object) return to_json(setting);
  std::vector<std::string> parts;
  for (const Setting& item : setting.items)
    parts.push_back((setting.kind == Setting::Kind::list ? "" : ir::escaped(item.key) + "=") +
                    setting_text(item));
  return "{" + join(parts) + "}";
}

Names name_all(const Listing& listing) {
  Names names;
  for (const Block& block : listing.blocks()) {
    const std::string prefix = block.name == "main" ? "" : ir::escaped(block.name) + ":";
    int number = 0;
    for (const Node* node : block.order()) {
      names[node] =
          node->is(ir::Op::param) ? ir::escaped(node->parameter_name()) : format("{}@{}", prefix, number);
      ++number;
    }
  }
  return names;
}

std::string line_of(const Node& node, const Names& names) {
  std::string line = names.at(&node) + " = ";
  if (node.is(ir::Op::param)) {
    line += "@param:" + names.at(&node);
  } else {
    line +=
        node.is(ir::Op::constant) ? "@literal" + ir::literal_text(node.literal) : to_string(node.operation);
  }
  std::vector<std::string> operands;
  std::vector<std::string> bodies;
  std::vector<std::string> results;
  for (const ir::Value input : node.inputs) operands.push_back(names.at(input));
  for (const Block* body : node.bodies) bodies.push_back(ir::escaped(body->name));
  for (const ir::Instruction& result : node.stand_ins) results.push_back(ir::type_text(result.type));
  if (!operands.empty()) line += "(" + join(operands, ",") + ")";
  if (!bodies.empty()) line += ", [" + join(bodies) + "]";
  if (!results.empty()) line += " -> " + (node.is_tuple ? "[" + join(results, "; ") + "]" : results[0]);
  return line + "\n";
}

std::string lines_of(const Block& block, const Names& names) {
  std::string text;
  for (const Node* node : block.order()) text += line_of(*node, names);
  return text;
}

}  // namespace

std::string to_string(const Operation& operation) {
  std::vector<std::string> parts;
  for (const Setting& member : operation.attributes.items)
    parts.push_back(ir::escaped(member.key) + "=" + setting_text(member));
  return ir::escaped(operation.name) + (parts.empty() ? "" : "[" + join(parts, ",") + "]");
}

std::string to_string(const Listing& listing, const Block& block) {
  return lines_of(block, name_all(listing));
}

std::string to_string(const Listing& listing) {
  const Names names = name_all(listing);
  std::string text;
  for (const Block& block : listing.blocks())
    text += format("module: \"{}\"\n{}", ir::escaped(block.name), lines_of(block, names));
  return text;
}

}  // namespace gk::api
