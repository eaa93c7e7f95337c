#include "ort/graph.h"

#include <algorithm>
#include <cstring>
#include <deque>

#include "import/onnx/embedding.h"
#include "import/onnx/registry.h"

namespace gk::ort {
namespace {

using Kind = onnx::AttributeProto::Kind;

struct Pool final : Storage {
  std::deque<std::string> texts;
  std::vector<Tensor> weights;
};

std::string_view domain_of(std::string_view name) { return name == "ai.onnx" ? std::string_view() : name; }

std::string_view text_of(const char* text) { return text == nullptr ? "" : text; }

/// The names are ONNX Runtime's own strings.
std::vector<onnx::Opset> list_opsets(const Host& host, const OrtGraph* graph) {
  const std::size_t count = host.ask(host.Graph_GetNumOperatorSets, graph);
  std::vector<const char*> domains(count);
  Ints versions(count);
  host.check(host.Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
  std::vector<onnx::Opset> opsets;
  for (std::size_t i = 0; i < count; ++i) opsets.push_back({domain_of(domains[i]), versions[i]});
  return opsets;
}

std::vector<const OrtNode*> list_nodes(const Host& host, const OrtGraph* graph) {
  return host.list(host.Graph_GetNumNodes, host.Graph_GetNodes, graph);
}

std::vector<std::pair<const char*, const OrtGraph*>> list_bodies(const Host& host, const OrtNode* node) {
  const std::size_t count = host.ask(host.Node_GetNumSubgraphs, node);
  std::vector<const OrtGraph*> graphs(count);
  std::vector<const char*> names(count);
  if (count > 0) host.check(host.Node_GetSubgraphs(node, graphs.data(), count, names.data()));
  std::vector<std::pair<const char*, const OrtGraph*>> bodies;
  for (std::size_t i = 0; i < count; ++i) bodies.emplace_back(names[i], graphs[i]);
  return bodies;
}

/// The first operator, of a node or in its subgraphs, that the importer lacks; empty if there is none.
std::string missing_operator(const Host& host, const OrtNode* node, const std::vector<onnx::Opset>& opsets) {
  const std::string_view domain = domain_of(host.ask(host.Node_GetDomain, node));
  const std::string_view name = host.ask(host.Node_GetOperatorType, node);
  const auto opset = std::ranges::find(opsets, domain, &onnx::Opset::domain);
  if (onnx::Registry::instance().find(domain, name, opset == opsets.end() ? 1 : opset->version) == nullptr)
    return format("{}{}{}", domain, domain.empty() ? "" : ".", name);
  for (const auto& [attribute, body] : list_bodies(host, node)) {
    for (const OrtNode* inner : list_nodes(host, body)) {
      if (std::string missing = missing_operator(host, inner, opsets); !missing.empty()) return missing;
    }
  }
  return {};
}

class Reader {
 public:
  Reader(const Host& host, Graph& graph, Graph::Weights weights, Overrides& overrides)
      : host_(host),
        graph_(graph),
        overrides_(overrides),
        keeps_weights_(weights == Graph::Weights::kept),
        side_files_(onnx::SideFiles::beside(graph.model_path)) {
    graph.storage = pool_;
  }

  void read(const OrtGraph* source) {
    for (const onnx::Opset& opset : list_opsets(host_, source))
      graph_.opsets.push_back({keep(opset.domain), opset.version});
    for (const OrtNode* node : list_nodes(host_, source)) graph_.nodes.push_back(read_outer_node(node));
    for (const OrtValueInfo* output : host_.list(host_.Graph_GetNumOutputs, host_.Graph_GetOutputs, source))
      graph_.outputs.insert(name_of(output));
    for (const auto& [name, constant] : graph_.constants) {
      if (overrides_.contains(name)) graph_.overridden.insert(name);
    }
    if (!keeps_weights_ || !graph_.overridden.empty()) return;
    for (auto& [name, constant] : graph_.constants) constant = copy_of(constant);
  }

 private:
  using Values = std::vector<const OrtValueInfo*>;

  std::string_view keep(std::string_view text) { return pool_->texts.emplace_back(text); }

  /// Empty for an input or output that is left out.
  std::string_view name_of(const OrtValueInfo* value) {
    return value == nullptr ? std::string_view() : keep(host_.ask(host_.GetValueInfoName, value));
  }

  Values inputs_of(const OrtNode* node) const {
    return host_.list(host_.Node_GetNumInputs, host_.Node_GetInputs, node);
  }
  Values outputs_of(const OrtNode* node) const {
    return host_.list(host_.Node_GetNumOutputs, host_.Node_GetOutputs, node);
  }

  GraphNode read_outer_node(const OrtNode* source) {
    GraphNode node{source, read_signature(source)};
    node.is_taken = !text_of(host_.ask(host_.Node_GetEpName, source)).empty();
    Values reads = host_.list(host_.Node_GetNumImplicitInputs, host_.Node_GetImplicitInputs, source);
    std::ranges::copy(inputs_of(source), std::back_inserter(reads));
    std::erase(reads, nullptr);
    for (const OrtValueInfo* value : reads) node.reads.push_back(declare(value));
    for (const OrtValueInfo* value : outputs_of(source)) {
      if (value != nullptr) declare(value);
    }
    try {
      if (const std::string missing = missing_operator(host_, source, graph_.opsets); !missing.empty())
        onnx::unsupported("the operator {} is not supported", quote(missing));
      read_attributes(source, node.proto);
      for (std::size_t i = 0; i < reads.size(); ++i) {
        const std::string_view name = node.reads[i];
        if (!graph_.constants.contains(name) && host_.ask(host_.ValueInfo_IsConstantInitializer, reads[i]))
          graph_.constants.emplace(name, read_initializer(reads[i]));
      }
    } catch (const Error& error) {
      node.obstacle = error.what();
    }
    return node;
  }

  std::string_view declare(const OrtValueInfo* value) {
    if (const auto known = graph_.types.find(host_.ask(host_.GetValueInfoName, value));
        known != graph_.types.end())
      return known->first;
    return graph_.types.emplace(name_of(value), read_type(value)).first->first;
  }

  /// Only a tensor's type is read in full: nothing else passes between the provider and ONNX Runtime.
  onnx::TypeProto read_type(const OrtValueInfo* value) {
    onnx::TypeProto type;
    const OrtTypeInfo* source = nullptr;
    const Owned<OrtStatus> has_no_type(host_.GetValueInfoTypeInfo(value, &source), host_.ReleaseStatus);
    if (has_no_type || source == nullptr) return type;
    const abi::ValueKind kind = host_.ask(host_.GetOnnxTypeFromTypeInfo, source);
    if (kind == abi::sequence_value) type.kind = onnx::TypeProto::Kind::sequence;
    if (kind == abi::optional_value) type.kind = onnx::TypeProto::Kind::optional;
    if (kind != abi::tensor_value) return type;

    const OrtTensorTypeAndShapeInfo* tensor = host_.ask(host_.CastTypeInfoToTensorInfo, source);
    type.kind = onnx::TypeProto::Kind::tensor;
    type.data_type = host_.ask(host_.GetTensorElementType, tensor);
    if (!host_.TensorTypeAndShape_HasShape(tensor)) return type;
    const Ints sizes = host_.list(host_.GetDimensionsCount, host_.GetDimensions, tensor);
    const auto names = host_.list(host_.GetDimensionsCount, host_.GetSymbolicDimensions, tensor);
    type.shape.emplace();
    for (std::size_t axis = 0; axis < sizes.size(); ++axis)
      type.shape->push_back({sizes[axis], keep(text_of(names[axis]))});
    return type;
  }

  onnx::NodeProto read_signature(const OrtNode* source) {
    onnx::NodeProto node{.name = keep(host_.ask(host_.Node_GetName, source)),
                         .op_type = keep(host_.ask(host_.Node_GetOperatorType, source)),
                         .domain = keep(domain_of(host_.ask(host_.Node_GetDomain, source)))};
    for (const OrtValueInfo* value : inputs_of(source)) node.inputs.push_back(name_of(value));
    for (const OrtValueInfo* value : outputs_of(source)) node.outputs.push_back(name_of(value));
    return node;
  }

  void read_attributes(const OrtNode* source, onnx::NodeProto& node) {
    for (const OrtOpAttr* attribute :
         host_.list(host_.Node_GetNumAttributes, host_.Node_GetAttributes, source)) {
      const abi::AttributeKind kind = host_.ask(host_.OpAttr_GetType, attribute);
      if (kind != abi::graph) node.attributes.push_back(read_attribute(attribute, kind));
    }
    for (const auto& [name, body] : list_bodies(host_, source))
      node.attributes.push_back({.name = keep(name), .kind = Kind::graph, .graph = read_body(body)});
  }

  template <class T>
  std::vector<T> read_items(const OrtOpAttr* attribute, abi::AttributeKind kind) const {
    std::size_t bytes = 0;
    // With no room, the call gives the size, and fails unless that is 0.
    const Owned<OrtStatus> too_small(host_.ReadOpAttr(attribute, kind, nullptr, 0, &bytes),
                                     host_.ReleaseStatus);
    std::vector<T> items(bytes / sizeof(T));
    if (bytes > 0) host_.check(host_.ReadOpAttr(attribute, kind, items.data(), bytes, &bytes));
    return items;
  }

  std::string_view read_text(const OrtOpAttr* attribute, abi::AttributeKind kind) {
    const std::vector<char> text = read_items<char>(attribute, kind);
    return keep({text.data(), text.size()});
  }

  onnx::AttributeProto read_attribute(const OrtOpAttr* source, abi::AttributeKind kind) {
    onnx::AttributeProto attribute{.name = keep(host_.ask(host_.OpAttr_GetName, source))};
    if (kind == abi::integer || kind == abi::integers) {
      attribute.kind = kind == abi::integer ? Kind::integer : Kind::ints;
      attribute.ints = read_items<std::int64_t>(source, kind);
      if (!attribute.ints.empty()) attribute.integer = attribute.ints[0];
    } else if (kind == abi::real || kind == abi::reals) {
      attribute.kind = kind == abi::real ? Kind::real : Kind::reals;
      std::ranges::copy(read_items<float>(source, kind), std::back_inserter(attribute.reals));
      if (!attribute.reals.empty()) attribute.real = attribute.reals[0];
    } else if (kind == abi::text) {
      attribute.kind = Kind::text;
      attribute.text = read_text(source, kind);
    } else if (kind == abi::texts) {
      attribute.kind = Kind::texts;
      // Each ends with a NUL.
      const std::string_view all = read_text(source, kind);
      for (std::size_t at = 0; at < all.size(); at += attribute.texts.back().size() + 1)
        attribute.texts.push_back(all.substr(at, all.find('\0', at) - at));
    } else if (kind == abi::tensor) {
      const Owned<OrtValue> value(host_.ask(host_.OpAttr_GetTensorAttributeAsOrtValue, source),
                                  host_.ReleaseValue);
      attribute.kind = Kind::tensor;
      attribute.tensor = std::make_shared<onnx::TensorProto>(copy_of(read_tensor(value.get())));
    } else {
      onnx::unsupported("ONNX Runtime does not show its attribute {} to providers", quote(attribute.name));
    }
    return attribute;
  }

  std::shared_ptr<onnx::GraphProto> read_body(const OrtGraph* source) {
    auto body = std::make_shared<onnx::GraphProto>();
    for (const OrtValueInfo* value :
         host_.list(host_.Graph_GetNumInitializers, host_.Graph_GetInitializers, source)) {
      const onnx::TensorProto weight = read_initializer(value);
      if (overrides_.contains(weight.name))
        onnx::unsupported("the session replaces the initializer {} inside it", quote(weight.name));
      body->initializers.push_back(keeps_weights_ ? copy_of(weight) : weight);
    }
    for (const OrtValueInfo* value : host_.list(host_.Graph_GetNumInputs, host_.Graph_GetInputs, source)) {
      const std::string_view name = name_of(value);
      if (std::ranges::count(body->initializers, name, &onnx::TensorProto::name) == 0)
        body->inputs.push_back({name, read_type(value)});
    }
    for (const OrtValueInfo* value : host_.list(host_.Graph_GetNumOutputs, host_.Graph_GetOutputs, source))
      body->outputs.push_back({name_of(value), read_type(value)});
    for (const OrtNode* node : list_nodes(host_, source))
      read_attributes(node, body->nodes.emplace_back(read_signature(node)));
    onnx::order_graph(*body);
    return body;
  }

  onnx::TensorProto read_initializer(const OrtValueInfo* value) {
    std::optional<onnx::TensorProto> tensor = in_side_file(value);
    if (!tensor) tensor = read_tensor(host_.ask(host_.ValueInfo_GetInitializerValue, value));
    tensor->name = name_of(value);
    return *tensor;
  }

  /// Nothing unless the importer can map the weight from a file beside the model.
  std::optional<onnx::TensorProto> in_side_file(const OrtValueInfo* value) {
    const Owned<OrtExternalInitializerInfo> place(
        host_.ask(host_.ValueInfo_GetExternalInitializerInfo, value), host_.ReleaseExternalInitializerInfo);
    if (!place || graph_.model_path.empty()) return std::nullopt;
    const onnx::TypeProto type = read_type(value);
    if (!type.shape) return std::nullopt;
    onnx::TensorProto tensor{
        .data_type = type.data_type,
        .is_external = true,
        .location = keep(host_.ExternalInitializerInfo_GetFilePath(place.get())),
        .offset = keep(std::to_string(host_.ExternalInitializerInfo_GetFileOffset(place.get())))};
    for (const onnx::Dimension& dimension : *type.shape) tensor.dims.push_back(dimension.size);
    if (std::ranges::any_of(tensor.dims, [](std::int64_t size) { return size < 0; })) return std::nullopt;
    try {
      side_files_.open(tensor.location);
    } catch (const Error&) {
      return std::nullopt;  // ONNX Runtime's own rules then decide whether it is read.
    }
    return tensor;
  }

  onnx::TensorProto read_tensor(const OrtValue* value) const {
    if (value == nullptr) onnx::unsupported("ONNX Runtime does not show one of its constants to providers");
    RawTensor raw = host_.view(value);
    onnx::to_dtype(raw.data_type);  // Strings are not plain bytes.
    return {.data_type = raw.data_type, .dims = std::move(raw.shape), .raw_data = raw.bytes};
  }

  onnx::TensorProto copy_of(onnx::TensorProto tensor) {
    if (!tensor.raw_data || tensor.raw_data->empty()) return tensor;
    const Tensor& copy = pool_->weights.emplace_back(DType::u8, Ints{std::ssize(*tensor.raw_data)});
    std::memcpy(copy.data(), tensor.raw_data->data(), copy.bytes());
    tensor.raw_data = {reinterpret_cast<const char*>(copy.data()), copy.bytes()};
    return tensor;
  }

  const Host& host_;
  Graph& graph_;
  Overrides& overrides_;
  bool keeps_weights_;
  onnx::SideFiles side_files_;
  std::shared_ptr<Pool> pool_ = std::make_shared<Pool>();
};

}  // namespace

Graph::Graph(const Host& host, const OrtGraph* graph, Weights weights, Overrides& overrides)
    : model_path(text_of(host.ask(host.Graph_GetModelPath, graph))) {
  Reader(host, *this, weights, overrides).read(graph);
}

bool Graph::is_overridden(const Part& part) const {
  return std::ranges::any_of(part.nodes, [&](std::size_t index) {
    return std::ranges::any_of(nodes[index].reads,
                               [&](std::string_view name) { return overridden.contains(name); });
  });
}

ir::Module Graph::import(const Part& part, const onnx::ImportOptions& options) const {
  onnx::ModelProto model{.graph = {.inputs = part.inputs}, .opsets = opsets};
  std::unordered_set<std::string_view> added;
  for (const std::size_t index : part.nodes) {
    model.graph.nodes.push_back(nodes[index].proto);
    for (const std::string_view name : nodes[index].reads) {
      if (const auto constant = constants.find(name);
          constant != constants.end() && added.insert(name).second)
        model.graph.initializers.push_back(constant->second);
    }
  }
  for (const std::string_view name : part.outputs) model.graph.outputs.push_back({name, types.at(name)});
  return onnx::import_proto(std::move(model), {storage, onnx::SideFiles::beside(model_path)}, options);
}

bool is_in_supported_node(const Host& host, const OrtGraph* graph) {
  const OrtNode* parent = host.ask(host.Graph_GetParentNode, graph);
  return parent != nullptr && missing_operator(host, parent, list_opsets(host, graph)).empty();
}

}  // namespace gk::ort
