// From the IR to a listing that lowers to the same graph.
#include <algorithm>

#include "api/element_types.h"
#include "api/listing/call.h"
#include "ir/print.h"

namespace gk::api {
namespace {

using Kind = Setting::Kind;

/// Empty if MIGraphX has no function that gives the same type.
std::string_view function_name(const ir::Instruction& map) {
  const Fn fn = map.attributes.fn();
  const bool on_flags = map.inputs.back()->dtype() == DType::boolean;
  switch (fn) {
    case Fn::round: return "nearbyint";
    case Fn::is_nan: return "isnan";
    case Fn::rem: return "fmod";
    case Fn::select: return "where";
    case Fn::bit_not: return on_flags ? "not" : "";
    case Fn::bit_and: return on_flags ? "logical_and" : "bitwise_and";
    case Fn::bit_or: return on_flags ? "logical_or" : "";
    case Fn::bit_xor: return on_flags ? "logical_xor" : "";
    case Fn::silu:
    case Fn::gelu:
    case Fn::gelu_tanh:
    case Fn::shift_left:
    case Fn::shift_right: return "";
    default: return is_predicate(fn) ? "" : to_string(fn);
  }
}

/// Whether the operands and the result are stored alike, as they are in MIGraphX.
bool is_uniform(const ir::Instruction& instruction) {
  if (instruction.is(Op::convert) || instruction.is(Op::bitcast) || instruction.is(Op::get)) return true;
  if (instruction.is(Fn::is_nan)) return true;
  auto operands = std::span(instruction.inputs);
  if (instruction.is(Fn::select)) operands = operands.subspan(1);
  if (instruction.is(Op::gather)) operands = operands.first(1);
  return std::ranges::all_of(operands, [&](Value input) { return input->dtype() == instruction.dtype(); });
}

class Raiser {
 public:
  explicit Raiser(Listing& listing) : listing_(listing), symbols_(listing.symbols()) {}

  void raise(const ir::Module& module, Block& block) {
    Nodes nodes(module.id_limit());
    for (const Value value : module.sorted()) {
      for (const Expr symbol : ir::symbols_of(*value)) symbols_.learn(symbol);
      nodes[value->id] = &add(*value, block, nodes);
    }
    Nodes outputs;
    for (const ir::Output& output : module.outputs()) outputs.push_back(nodes[output.value->id]);
    listing_.set_return(block, outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) block.output_names[i] = module.outputs()[i].name;
    block.requirements = module.requirements();
  }

 private:
  Node& add(const ir::Instruction& value, Block& block, const Nodes& nodes) {
    if (value.is(Op::param)) {
      // The names of a body's parameters need not differ.
      const bool is_input = &block == &listing_.main();
      return listing_.add_parameter(
          block, is_input ? value.attributes.text("name") : format("operand{}", block.nodes.size()),
          value.type);
    }
    if (value.is(Op::constant)) {
      Node& literal = listing_.add_literal(block, value.literal);
      if (!value.origin.empty()) literal.origin = value.origin;
      return literal;
    }
    const std::optional<Operation> twin = is_uniform(value) ? twin_of(value) : std::nullopt;
    Node node{{.origin = value.origin}, twin ? *twin : own_operation(value), &block};
    for (const Value input : value.inputs) node.inputs.push_back(nodes[input->id]);
    for (const auto& body : value.modules) {
      node.bodies.push_back(&listing_.add_block(format("{}_{}", value.op, listing_.blocks().size())));
      raise(*body, *node.bodies.back());
    }
    node.is_tuple = !value.modules.empty();
    for (const ir::Type& type : value.tuple)
      node.stand_ins.push_back(stand_in_for({.op = Op::get, .type = type}));
    if (!node.is_tuple) node.stand_ins.push_back(stand_in_for(value));
    return listing_.adopt(std::move(node));
  }

  static Operation make(std::string_view name,
                        std::initializer_list<std::pair<const char*, Setting>> attributes = {}) {
    Setting given = Setting::of(Kind::object);
    for (const auto& [key, value] : attributes) given.set(key, value);
    return Operation::make(std::string(name), given);
  }

  std::optional<Operation> convolution(const ir::Instruction& value) const {
    const ir::Attributes& attributes = value.attributes;
    constexpr std::size_t kPlainAttributes = 5;
    if (attributes.entries().size() > kPlainAttributes + attributes.has("type")) return {};
    Dims padding = attributes.dims("before");
    padding.insert(padding.end(), attributes.dims("after").begin(), attributes.dims("after").end());
    return make(value.is(Op::conv) ? "convolution" : "convolution_backwards",
                {{"padding", symbols_.setting_of(padding)},
                 {"stride", Setting::of(attributes.ints("strides"))},
                 {"dilation", Setting::of(attributes.ints("dilations"))},
                 {"group", Setting::of(attributes.integer("groups"))}});
  }

  std::optional<Operation> slice(const ir::Instruction& value) const {
    const ir::Attributes& attributes = value.attributes;
    const Ints& axes = attributes.ints("axes");
    const auto starts = to_constants(attributes.dims("starts"));
    const auto ends = to_constants(attributes.dims("ends"));
    // MIGraphX's slice clamps its bounds, which would change a size that is not known yet.
    const auto is_fixed = [&](std::int64_t axis) { return value.inputs[0]->dim(axis).is_constant(); };
    if (attributes.has("steps") || !starts || !ends || !std::ranges::all_of(axes, is_fixed)) return {};
    return make(
        "slice",
        {{"axes", Setting::of(axes)}, {"starts", Setting::of(*starts)}, {"ends", Setting::of(*ends)}});
  }

  std::optional<Operation> twin_of(const ir::Instruction& value) const {
    const ir::Attributes& attributes = value.attributes;
    const auto integer = [&](const char* name) {
      return std::pair(name, Setting::of(attributes.integer(name)));
    };
    const auto ints = [&](const char* name) { return std::pair(name, Setting::of(attributes.ints(name))); };
    const Setting type = Setting::of(std::int64_t{number_of(value.dtype())});
    switch (value.op) {
      case Op::map:
        return function_name(value).empty() ? std::nullopt : std::optional(make(function_name(value)));
      case Op::convert: return make("convert", {{"target_type", type}});
      case Op::bitcast: return make("bit_cast", {{"target_type", type}});
      case Op::reshape:
        // There, a 0 keeps the operand's size.
        if (std::ranges::count(value.dims(), Expr(0)) > 0) return {};
        return make("reshape", {{"dims", symbols_.setting_of(value.dims())}});
      case Op::transpose: return make("transpose", {ints("permutation")});
      case Op::broadcast: return make("multibroadcast", {{"out_lens", symbols_.setting_of(value.dims())}});
      case Op::slice: return slice(value);
      case Op::concat: return make("concat", {integer("axis")});
      case Op::gather: return make("gather", {integer("axis")});
      case Op::reduce: {
        const Fn fn = attributes.fn();
        const std::string_view kind = fn == Fn::add ? "sum" : fn == Fn::mul ? "prod" : to_string(fn);
        return make(format("reduce_{}", kind), {ints("axes")});
      }
      case Op::scan:
        if (attributes.fn() != Fn::add) return {};
        return make("prefix_scan_sum", {integer("axis")});
      case Op::matmul:
        return attributes.entries().size() > attributes.has("type") ? std::nullopt
                                                                    : std::optional(make("dot"));
      case Op::conv:
      case Op::conv_transpose: return convolution(value);
      case Op::softmax: return make("softmax", {integer("axis")});
      case Op::get: return make("get_tuple_elem", {integer("index")});
      case Op::buffer: return make("allocate", {{"shape", symbols_.shape_of(value.type)}});
      default: return {};
    }
  }

  struct Converter {
    const Symbols& symbols;
    Setting operator()(DType value) const { return Setting::of(to_string(value)); }
    Setting operator()(Fn value) const { return Setting::of(to_string(value)); }
    Setting operator()(Expr value) const { return symbols.setting_of(value); }
    Setting operator()(const Dims& values) const { return symbols.setting_of(values); }
    Setting operator()(const auto& value) const { return Setting::of(value); }
  };

  Operation own_operation(const ir::Instruction& value) const {
    Operation operation{format("{}{}", kOwnPrefix, ir::operator_name(value))};
    for (const ir::Attributes::Entry& entry : value.attributes.entries()) {
      if (value.is(Op::map) && entry.name == "fn") continue;
      Setting setting = std::visit(Converter{symbols_}, entry.value);
      for (std::size_t i = 0; entry.name == "defines" && i < setting.items.size(); ++i)
        setting.items[i] = symbols_.declaration_of(std::get<Dims>(entry.value)[i]);
      operation.attributes.set(entry.name, setting);
    }
    if (value.modules.empty()) return operation;
    Setting results = Setting::of(Kind::list);
    for (const ir::Type& type : value.tuple) results.items.push_back(symbols_.shape_of(type));
    operation.attributes.set("results", results);
    return operation;
  }

  Listing& listing_;
  Symbols& symbols_;
};

}  // namespace

std::unique_ptr<Listing> raise(const ir::Module& module) {
  auto listing = std::make_unique<Listing>();
  if (module.id_limit() > 0) Raiser(*listing).raise(module, listing->main());
  return listing;
}

}  // namespace gk::api
