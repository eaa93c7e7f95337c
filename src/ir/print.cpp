#include "ir/print.h"

#include <array>
#include <charconv>
#include <functional>

#include "base/format.h"

namespace gk::ir {
namespace {

using Namer = std::function<std::string(const Instruction&)>;

/// Longer literals are printed as "{ ... }".
constexpr std::int64_t kPrintedElements = 10;

struct AttributePrinter {
  std::string operator()(double value) const { return real_text(value); }
  std::string operator()(const std::string& text) const { return quote(text); }
  std::string operator()(const Ints& values) const { return "{" + join(values) + "}"; }
  std::string operator()(const Dims& values) const { return escaped(to_string(values)); }
  std::string operator()(Expr value) const { return escaped(to_string(value)); }
  std::string operator()(const auto& value) const { return gk::format("{}", value); }
};

std::string result_text(const Instruction& instruction) {
  if (!instruction.is(Op::branch) && !instruction.is(Op::loop)) return type_text(instruction.type);
  std::vector<std::string> parts;
  parts.reserve(instruction.tuple.size());
  for (const Type& type : instruction.tuple) parts.push_back(type_text(type));
  return "[" + join(parts, "; ") + "]";
}

std::string operand_text(const Values& operands, const Namer& name_of) {
  if (operands.empty()) return {};
  std::vector<std::string> names;
  names.reserve(operands.size());
  for (const Value operand : operands) names.push_back(name_of(*operand));
  return "(" + join(names, ",") + ")";
}

std::string parameter_name(const Instruction& parameter) {
  return escaped(parameter.attributes.text("name"));
}

std::string detail_text(const Instruction& instruction) {
  if (instruction.is(Op::param)) return ":" + parameter_name(instruction);
  if (instruction.is(Op::constant)) return literal_text(instruction.literal);
  return attribute_text(instruction);
}

std::string line(const Instruction& instruction, const Namer& name_of) {
  return gk::format("{} = {}{}{} -> {}", name_of(instruction), operator_name(instruction),
                    detail_text(instruction), operand_text(instruction.inputs, name_of),
                    result_text(instruction));
}

void print_module(const Module& module, const std::string& name, const std::string& indent,
                  std::string& text) {
  std::vector<int> numbers(module.id_limit());
  const Namer name_of = [&](const Instruction& instruction) {
    return instruction.is(Op::param) ? parameter_name(instruction)
                                     : gk::format("@{}", numbers[instruction.id]);
  };

  text += gk::format("{}module: \"{}\"\n", indent, name);
  int next = 0;
  for (const Value value : module.sorted()) {
    numbers[value->id] = next++;
    text += indent + line(*value, name_of) + "\n";
    for (std::size_t i = 0; i < value->modules.size(); ++i) {
      print_module(*value->modules[i], gk::format("{}:{}:{}", name, name_of(*value), i), indent + "  ", text);
    }
  }
  Values results;
  for (const Output& output : module.outputs()) results.push_back(output.value);
  text += gk::format("{}@{} = @return{}\n", indent, next, operand_text(results, name_of));
}

}  // namespace

std::string escaped(std::string_view text) {
  const std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string literal_text(const Tensor& literal) {
  if (literal.size() > kPrintedElements) return "{ ... }";
  if (!is_float(literal.type())) return "{" + join(literal.to_ints()) + "}";
  std::vector<std::string> elements;
  for (const double element : literal.to_doubles()) elements.push_back(real_text(element));
  return "{" + join(elements) + "}";
}

std::string type_text(const Type& type) {
  return escaped(gk::format("{}, {}", type, dense_strides(type.dims)));
}

std::string real_text(double value) {
  constexpr int kDigits = 6;
  std::array<char, 32> text{};
  return {text.data(),
          std::to_chars(text.begin(), text.end(), value, std::chars_format::general, kDigits).ptr};
}

std::string_view operator_name(const Instruction& instruction) {
  switch (instruction.op) {
    case Op::param: return "@param";
    case Op::constant: return "@literal";
    case Op::map: return to_string(instruction.attributes.fn());
    default: return to_string(instruction.op);
  }
}

std::string attribute_text(const Instruction& instruction) {
  std::vector<std::string> parts;
  for (const Attributes::Entry& entry : instruction.attributes.entries()) {
    if (instruction.is(Op::map) && entry.name == "fn") continue;
    parts.push_back(entry.name + "=" + std::visit(AttributePrinter{}, entry.value));
  }
  return parts.empty() ? std::string() : "[" + join(parts, ",") + "]";
}

std::string to_string(const Instruction& instruction) {
  return line(instruction, [](const Instruction& value) {
    return value.is(Op::param) ? parameter_name(value) : gk::format("@{}", value.id);
  });
}

std::string to_string(const Module& module) {
  std::string text;
  print_module(module, "main", "", text);
  return text;
}

}  // namespace gk::ir
