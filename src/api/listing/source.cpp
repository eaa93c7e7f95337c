// Python and C++ that build a program again.
#include "api/listing/source.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <unordered_map>

#include "base/format.h"

namespace gk::api {
namespace {

using Kind = Setting::Kind;
using Texts = std::vector<std::string>;

/// Integers are often indices or masks, which no other values could stand in for.
bool is_generated(const Tensor& literal) {
  constexpr std::int64_t kLargestSpelled = 1023;
  return is_float(literal.type()) && literal.size() > kLargestSpelled;
}

/// How one language spells each step.
struct Language {
  const char* header;
  const char* footer;
  const char* statement;  ///< Of a variable and its value.
  const char* list;
  std::string (*text)(std::string_view);
  std::string (*shape)(const Setting&);
  std::string (*literal)(const Tensor&, const std::string& shape, int seed);
  std::string (*operation)(const Operation&);
};

/// In octal escapes, which both languages read.
std::string escaped_bytes(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    quoted += is_plain   ? std::string(1, static_cast<char>(c))
              : c == '"' ? "\\\""
                         : format("\\{:03o}", int{c});
  }
  return quoted + '"';
}

std::string python_text(std::string_view text) {
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char c) { return c <= '~'; });
  return is_ascii ? escaped_bytes(text)
                  : format(R"(b{}.decode(errors="surrogateescape"))", escaped_bytes(text));
}

std::string python_real(double value) {
  const std::string digits = to_json(Setting::of(value));
  return std::isfinite(value) ? digits : format("float(\"{}\")", digits);
}

std::string python_value(const Setting& setting) {
  if (setting.kind == Kind::null) return "None";
  if (setting.kind == Kind::flag) return setting.integer != 0 ? "True" : "False";
  if (setting.kind == Kind::real) return python_real(setting.real);
  if (setting.kind == Kind::text) return python_text(setting.text);
  if (setting.kind != Kind::list && setting.kind != Kind::object) return to_json(setting);
  Texts parts;
  for (const Setting& item : setting.items)
    parts.push_back((setting.kind == Kind::list ? "" : python_text(item.key) + ": ") + python_value(item));
  return setting.kind == Kind::list ? "[" + join(parts) + "]" : "{" + join(parts) + "}";
}

/// For members with names of ours.
std::string python_keywords(const Setting& object) {
  Texts parts;
  for (const Setting& member : object.items) parts.push_back(member.key + "=" + python_value(member));
  return join(parts);
}

std::string python_shape(const Setting& shape) {
  if (shape.find("lens") != nullptr) return format("migraphx.shape({})", python_keywords(shape));
  Texts dimensions;
  for (const Setting& dimension : shape.at("dyn_dims").items)
    dimensions.push_back(format("migraphx.shape.dynamic_dimension({})", python_keywords(dimension)));
  return format("migraphx.shape(type={}, dyn_dims=[{}])", python_value(shape.at("type")), join(dimensions));
}

std::string integer_text(const Tensor& literal, std::int64_t index) {
  const std::int64_t value = literal.get_int(index);
  return literal.type() == DType::u64 ? std::to_string(static_cast<std::uint64_t>(value))
                                      : std::to_string(value);
}

std::string python_literal(const Tensor& literal, const std::string& shape, int seed) {
  if (is_generated(literal)) return format("migraphx.generate_argument({}, {})", shape, seed);
  Texts values;
  for (std::int64_t i = 0; i < literal.size(); ++i)
    values.push_back(is_float(literal.type()) ? python_real(literal.get(i)) : integer_text(literal, i));
  return format("migraphx.create_argument({}, [{}])", shape, join(values));
}

std::string python_operation(const Operation& operation) {
  const Setting& attributes = operation.attributes;
  const bool has_plain_names = !operation.name.starts_with(kOwnPrefix) || attributes.items.empty();
  const std::string given = has_plain_names ? python_keywords(attributes) : "**" + python_value(attributes);
  return format("migraphx.{}({}{}{})", operation.is_macro ? "macro" : "op", python_text(operation.name),
                given.empty() ? "" : ", ", given);
}

std::string cpp_shape(const Setting& shape) {
  const std::string type = "migraphx_shape_" + shape.at("type").text;
  if (const Setting* lengths = shape.find("lens"))
    return format("migraphx::shape({}, std::vector<size_t>{{{}}})", type, join(lengths->as_ints()));
  Texts dimensions;
  for (const Setting& dimension : shape.at("dyn_dims").items) {
    const Setting* name = dimension.find("name");
    const std::string more =
        name == nullptr
            ? ""
            : format(", {{{}}}, {}", join(dimension.at("optimals").as_ints()), escaped_bytes(name->text));
    dimensions.push_back(format("migraphx::dynamic_dimension({}, {}{})", dimension.at("min").integer,
                                dimension.at("max").integer, more));
  }
  return format("migraphx::shape({}, migraphx::dynamic_dimensions({}))", type, join(dimensions));
}

/// What C++ has no literal for is given by its bits.
std::string cpp_literal(const Tensor& literal, const std::string& shape, int seed) {
  if (is_generated(literal)) return format("{0}, migraphx::argument::generate({0}, {1}).data()", shape, seed);
  const DType type = literal.type();
  bool is_plain = type == DType::f32 || type == DType::f64 || type == DType::i32 || type == DType::i64;
  for (std::int64_t i = 0; is_plain && i < literal.size(); ++i)
    is_plain = is_float(type) ? std::isfinite(literal.get(i))
                              : literal.get_int(i) != std::numeric_limits<std::int64_t>::min();
  Texts values;
  for (std::int64_t i = 0; i < literal.size(); ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, literal.data() + i * size_of(type), size_of(type));
    if (is_plain) {
      values.push_back(is_float(type) ? to_json(Setting::of(literal.get(i))) : integer_text(literal, i));
    } else {
      values.push_back(format("{:#x}", bits));
    }
  }
  std::string element = format("{}int{}_t", is_plain ? "" : "u", 8 * size_of(type));
  if (is_plain && is_float(type)) element = type == DType::f32 ? "float" : "double";
  return format("{}, std::vector<{}>{{{}}}.data()", shape, element, join(values));
}

std::string cpp_operation(const Operation& operation) {
  const std::string attributes =
      operation.attributes.items.empty() ? "" : R"(, "%s", )" + escaped_bytes(to_json(operation.attributes));
  return format("migraphx::{}({}{})", operation.is_macro ? "macro" : "operation",
                escaped_bytes(operation.name), attributes);
}

constexpr Language kPython{"import graphkiln as migraphx\n\np = migraphx.program()\n",
                           "",
                           "{} = {}\n",
                           "[{}]",
                           python_text,
                           python_shape,
                           python_literal,
                           python_operation};

constexpr Language kCpp{
    "#include <migraphx/migraphx.hpp>\n\nmigraphx::program make_program() {\n  migraphx::program p;\n",
    "  return p;\n}\n",
    "  auto {} = {};\n",
    "{{{}}}",
    escaped_bytes,
    cpp_shape,
    cpp_literal,
    cpp_operation};

class Writer {
 public:
  Writer(const Listing& listing, const Language& language) : listing_(listing), language_(language) {}

  std::string run() {
    text_ = language_.header;
    write(listing_.blocks().front());
    return text_ + language_.footer;
  }

 private:
  static std::string fill(const char* pattern, const auto&... parts) {
    return detail::format_printable(pattern, parts...);
  }

  const std::string& write(const Block& block) {
    if (const auto known = modules_.find(&block); known != modules_.end()) return known->second;
    const bool is_main = modules_.empty();
    const std::string& module = modules_[&block] = is_main ? "m" : format("m{}", modules_.size());
    text_ +=
        fill(language_.statement, module,
             is_main ? "p.get_main_module()" : format("p.create_module({})", language_.text(block.name)));
    for (const Node* node : block.order()) {
      const std::string value = call(*node, module);
      const std::string variable = format("x{}", variables_.size());
      variables_[node] = variable;
      text_ += fill(language_.statement, variable, value);
    }
    return module;
  }

  std::string call(const Node& node, const std::string& module) {
    if (node.is(ir::Op::param) || node.is(ir::Op::constant)) {
      const std::string shape = language_.shape(listing_.symbols().shape_of(node.type));
      return node.is(ir::Op::param)
                 ? format("{}.add_parameter({}, {})", module, language_.text(node.parameter_name()), shape)
                 : format("{}.add_literal({})", module, language_.literal(node.literal, shape, node.id));
    }
    Texts operands;
    Texts bodies;
    for (const ir::Value input : node.inputs) operands.push_back(variables_.at(input));
    for (const Block* body : node.bodies) bodies.push_back(write(*body));
    std::string given = fill(language_.list, join(operands));
    if (&node == node.block->result) return format("{}.add_return({})", module, given);
    given = language_.operation(node.operation) + ", " + given;
    if (!bodies.empty()) given += ", " + fill(language_.list, join(bodies));
    return node.operation.is_macro ? format("{}.add_macro({})[0]", module, given)
                                   : format("{}.add_instruction({})", module, given);
  }

  const Listing& listing_;
  const Language& language_;
  std::string text_;
  std::unordered_map<const Block*, std::string> modules_;
  std::unordered_map<const ir::Instruction*, std::string> variables_;
};

}  // namespace

std::string to_python(const Listing& listing) { return Writer(listing, kPython).run(); }
std::string to_cpp(const Listing& listing) { return Writer(listing, kCpp).run(); }
std::string to_python(const ir::Module& module) { return to_python(*raise(module)); }
std::string to_cpp(const ir::Module& module) { return to_cpp(*raise(module)); }

}  // namespace gk::api
