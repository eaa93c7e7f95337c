#include "import/onnx/scope.h"

#include "import/onnx/embedding.h"

namespace gk::onnx {

Scope::Scope(Scope& outer, ir::Module& module)
    : model_(outer.model_),
      module_(module),
      outer_(&module == &outer.module_ ? &outer : nullptr),
      caller_(outer.caller_),
      function_(outer.function_),
      origin_prefix_(outer.origin_prefix_),
      depth_(outer.depth_ + 1) {}

Scope::Scope(Node& caller, const FunctionProto& function)
    : model_(caller.scope().model_),
      module_(caller.scope().module_),
      caller_(&caller),
      function_(&function),
      origin_prefix_(caller.builder().origin() + "/"),
      depth_(caller.scope().depth_ + 1) {}

const Item* Scope::find(std::string_view name) {
  auto found = items_.find(name);
  if (found == items_.end()) {
    const auto initializer = initializers_.find(name);
    if (initializer == initializers_.end()) {
      if (outer_ != nullptr) return outer_->find(name);
      invalid("the value {} is undefined: no node, input or initializer gives it", quote(name));
    }
    Builder builder(module_, std::string(name));
    found = items_.emplace(name, builder.constant(model_.load(*initializer->second))).first;
  }
  const std::optional<Item>& item = found->second;
  return item ? &*item : nullptr;
}

const AttributeProto* Scope::referenced_attribute(std::string_view reference) const {
  if (caller_ == nullptr) invalid("an attribute refers to {} outside a function", quote(reference));
  if (const AttributeProto* given = caller_->find(reference)) return given;
  for (const AttributeProto& fallback : function_->defaults) {
    if (fallback.name == reference) return &fallback;
  }
  return nullptr;
}

Items Scope::import(const GraphProto& graph, const Items& inputs) {
  if (inputs.size() != graph.inputs.size()) {
    invalid("a subgraph has {} inputs, where {} are expected", graph.inputs.size(), inputs.size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) define(graph.inputs[i].name, inputs[i]);
  return import_body(graph);
}

Items Scope::import_body(const GraphProto& graph) {
  if (depth_ > max_nesting) {
    unsupported("subgraphs and function calls are nested more than {} deep, which is the limit", max_nesting);
  }
  model_.count_nodes(graph);
  items_.reserve(graph.nodes.size() + graph.initializers.size());
  for (const TensorProto& tensor : graph.initializers) initializers_[tensor.name] = &tensor;
  for (const NodeProto& node : graph.nodes) import_node(node);
  Items results;
  for (const ValueInfo& output : graph.outputs) {
    const Item* item = find(output.name);
    results.push_back(item != nullptr ? *item : Item());
  }
  return results;
}

void Scope::import_node(const NodeProto& proto) {
  const Callee callee = model_.resolve(proto, function_);
  try {
    Node node(proto, *this, callee.opset, origin_prefix_ + std::string(display_name(proto)));
    if (callee.function != nullptr) {
      Scope(node, *callee.function).call(node);
    } else if (callee.op == nullptr) {
      unsupported("the operator is not supported");
    } else if (callee.op->import_one != nullptr) {
      node.set_output(0, callee.op->import_one(node));
    } else {
      callee.op->import_all(node);
    }
    for (std::size_t i = 0; i < proto.outputs.size(); ++i) {
      if (node.wants_output(i) && !items_.contains(proto.outputs[i])) {
        unsupported("its output {} ({}) is not one that graphkiln computes", i, quote(proto.outputs[i]));
      }
    }
  } catch (const Error& error) {
    const std::string op = callee.op != nullptr ? std::string(proto.op_type) : quote(proto.op_type);
    throw NodeError(error.kind(), format("node {} ({}): {}", quote(display_name(proto)), op, error.what()),
                    proto);
  }
}

void Scope::call(Node& caller) {
  const GraphProto& body = function_->body;
  if (caller.input_count() > body.inputs.size()) {
    invalid("it has {} inputs, but its function takes {}", caller.input_count(), body.inputs.size());
  }
  for (std::size_t i = 0; i < body.inputs.size(); ++i) {
    items_[body.inputs[i].name] = caller.has_input(i) ? std::optional(caller.item(i)) : std::nullopt;
  }
  caller.set_outputs(import_body(body));
}

}  // namespace gk::onnx
