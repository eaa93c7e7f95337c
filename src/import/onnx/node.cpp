#include "import/onnx/node.h"

#include <algorithm>
#include <unordered_set>

#include "import/onnx/scope.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

using Kind = AttributeProto::Kind;

std::string_view describe(Kind kind) {
  switch (kind) {
    case Kind::real: return "a float";
    case Kind::integer: return "an integer";
    case Kind::text: return "a string";
    case Kind::tensor: return "a tensor";
    case Kind::graph: return "a graph";
    case Kind::reals: return "a list of floats";
    case Kind::ints: return "a list of integers";
    case Kind::texts: return "a list of strings";
    default: return "of another kind";
  }
}

/// Whether a body can make `value` itself, since it has no operands.
bool is_remade(Value value) {
  return value->is(Op::constant) || value->is(Op::dim_value) || value->is(Op::iota);
}

}  // namespace

Node::Node(const NodeProto& proto, Scope& scope, std::int64_t opset, std::string origin)
    : proto_(proto), scope_(scope), opset_(opset), builder_(scope.module(), std::move(origin)) {}

bool Node::has_input(std::size_t index) const {
  return index < input_count() && !proto_.inputs[index].empty() &&
         scope_.find(proto_.inputs[index]) != nullptr;
}

const Item& Node::item(std::size_t index) const {
  if (!has_input(index)) invalid("its input {} is required, but missing", index);
  return *scope_.find(proto_.inputs[index]);
}

Value Node::input(std::size_t index) const {
  const Item& found = item(index);
  if (found.kind != Item::Kind::tensor) {
    invalid("its input {} must be a tensor, but is a sequence or an optional", quote(proto_.inputs[index]));
  }
  return found.tensors[0];
}

Value Node::optional_input(std::size_t index) const { return has_input(index) ? input(index) : nullptr; }

Value Node::input(std::size_t index, std::int64_t rank) const {
  Value value = input(index);
  if (value->rank() != rank) {
    invalid("its input {} must have rank {}, but has shape {}", quote(proto_.inputs[index]), rank,
            value->dims());
  }
  return value;
}

Values Node::inputs() const {
  Values values{input(0)};
  for (std::size_t index = 1; index < input_count(); ++index) values.push_back(input(index));
  return values;
}

Value Node::scalar_input(std::size_t index) {
  Value value = input(index);
  if (provably_ne(value->elements(), 1)) {
    invalid("its input {} must be a scalar, but has shape {}", quote(proto_.inputs[index]), value->dims());
  }
  return builder_.reshape(value, {});
}

Dims Node::sizes_input(std::size_t index, Range range) {
  Value value = input(index);
  if (!is_integer(value->dtype())) {
    invalid("its input {} must hold integers, but holds {}", quote(proto_.inputs[index]), value->dtype());
  }
  return ops::read_sizes(builder_, value, range);
}

std::optional<Ints> Node::known_ints(std::size_t index) const {
  Value value = input(index);
  if (const std::optional<Dims> sizes = ops::known_sizes(value)) return to_constants(*sizes);
  if (const std::optional<Tensor> tensor = ops::known_tensor(value)) return tensor->to_ints();
  return std::nullopt;
}

Tensor Node::constant_input(std::size_t index) const {
  const std::optional<Tensor> tensor = ops::known_tensor(input(index));
  if (!tensor) unsupported("its input {} must be a constant", quote(proto_.inputs[index]));
  return *tensor;
}

const AttributeProto* Node::find(std::string_view name) const {
  for (const AttributeProto& attribute : proto_.attributes) {
    if (attribute.name != name) continue;
    return attribute.reference.empty() ? &attribute : scope_.referenced_attribute(attribute.reference);
  }
  return nullptr;
}

const AttributeProto* Node::find(std::string_view name, Kind kind) const {
  const AttributeProto* attribute = find(name);
  if (attribute != nullptr && attribute->kind != kind) {
    invalid("its attribute {} must be {}, but is {}", quote(name), describe(kind), describe(attribute->kind));
  }
  return attribute;
}

const AttributeProto& Node::require(std::string_view name, Kind kind) const {
  const AttributeProto* attribute = find(name, kind);
  if (attribute == nullptr) invalid("its attribute {} is required, but missing", quote(name));
  return *attribute;
}

std::int64_t Node::integer(std::string_view name) const { return require(name, Kind::integer).integer; }

std::int64_t Node::integer(std::string_view name, std::int64_t fallback) const {
  return has(name) ? integer(name) : fallback;
}

double Node::real(std::string_view name, double fallback) const {
  return has(name) ? require(name, Kind::real).real : fallback;
}

std::string_view Node::text(std::string_view name) const { return require(name, Kind::text).text; }

std::string_view Node::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? text(name) : fallback;
}

std::size_t Node::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string_view given = text(name, *choices.begin());
  const auto* found = std::find(choices.begin(), choices.end(), given);
  if (found == choices.end()) {
    invalid("its attribute {} is {}, but must be one of: {}", quote(name), quote(given), join(choices));
  }
  return found - choices.begin();
}

const Ints& Node::ints(std::string_view name) const { return require(name, Kind::ints).ints; }

Ints Node::ints(std::string_view name, const Ints& fallback) const {
  return has(name) ? ints(name) : fallback;
}

std::vector<double> Node::reals(std::string_view name) const {
  return has(name) ? require(name, Kind::reals).reals : std::vector<double>();
}

std::vector<std::string_view> Node::texts(std::string_view name) const {
  return has(name) ? require(name, Kind::texts).texts : std::vector<std::string_view>();
}

DType Node::dtype(std::string_view name) const { return to_dtype(integer(name)); }

DType Node::dtype(std::string_view name, DType fallback) const { return has(name) ? dtype(name) : fallback; }

std::int64_t Node::axis(std::int64_t fallback, std::int64_t rank, std::string_view name) const {
  return ops::normalize_axis(integer(name, fallback), rank);
}

Tensor Node::tensor(std::string_view name) const {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr || !attribute->tensor) invalid("its attribute {} must be a tensor", quote(name));
  return scope_.model().load(*attribute->tensor);
}

const GraphProto& Node::graph(std::string_view name) const {
  const AttributeProto* attribute = find(name);
  if (attribute == nullptr || !attribute->graph) invalid("its attribute {} must be a graph", quote(name));
  return *attribute->graph;
}

bool Node::wants_output(std::size_t index) const {
  return index < output_count() && !proto_.outputs[index].empty();
}

void Node::set_output(std::size_t index, Item item) {
  if (!wants_output(index)) return;
  for (Value& value : item.tensors) {
    check_limits(value->dims());
    value = scope_.size_cutter().simplified(builder_, value);
  }
  scope_.define(proto_.outputs[index], std::move(item));
}

void Node::set_outputs(const Items& items) {
  for (std::size_t index = 0; index < items.size(); ++index) set_output(index, items[index]);
}

void Node::set_outputs(const Values& values) { set_outputs(Items(values.begin(), values.end())); }

Items Node::inline_graph(const GraphProto& graph, const Items& inputs) {
  return Scope(scope_, scope_.module()).import(graph, inputs);
}

Captures::Captures(Node& node, std::initializer_list<const GraphProto*> graphs) : node_(node) {
  std::unordered_set<std::string_view> names;
  std::unordered_set<Value> passed;
  for (const GraphProto* graph : graphs) {
    for (const std::string_view name : graph->outer_names) {
      if (!names.insert(name).second) continue;
      const Item* item = node.scope().find(name);
      items_.emplace_back(name, item != nullptr ? *item : Item());
      for (Value value : items_.back().second.tensors) {
        if (!is_remade(value) && passed.insert(value).second) values_.push_back(value);
      }
    }
  }
}

Items Captures::import(const GraphProto& graph, ir::Module& body, const Items& inputs) const {
  Builder builder(body);
  std::unordered_map<Value, Value> inner;
  for (Value value : values_) {
    builder.set_origin(value->origin);
    inner[value] = builder.param(format("captured{}", inner.size()), value->type);
  }
  Scope scope(node_.scope(), body);
  for (auto [name, item] : items_) {
    for (Value& value : item.tensors) {
      builder.set_origin(value->origin);
      value = is_remade(value) ? builder.remake(*value, {}) : inner.at(value);
    }
    scope.define(name, std::move(item));
  }
  return scope.import(graph, inputs);
}

}  // namespace gk::onnx
