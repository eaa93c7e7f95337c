#include "import/onnx/model.h"

#include <algorithm>
#include "ref/custom.h"

namespace gk::onnx {
namespace {

[[noreturn]] void refuse_size() {
  unsupported("the model has more than {} nodes with its functions and loops expanded, which is the limit",
              max_nodes);
}

/// 0 if the domain is not listed.
std::int64_t version_of(const std::vector<Opset>& opsets, std::string_view domain) {
  const auto found =
      std::find_if(opsets.begin(), opsets.end(), [&](const Opset& opset) { return opset.domain == domain; });
  return found == opsets.end() ? 0 : found->version;
}

void import_unknown(Node& node) {
  Values inputs;
  for (std::size_t i = 0; i < node.input_count(); ++i) {
    if (node.has_input(i)) inputs.push_back(node.input(i));
  }
  const ir::Type type = inputs.empty() ? ir::Type{} : inputs[0]->type;
  const ir::Attributes attributes{{"name", format("{}{}", ref::kSkippedPrefix, node.proto().op_type)},
                                  {"dims", type.dims},
                                  {"type", type.dtype},
                                  {"writes", Ints{}}};
  for (std::size_t i = 0; i < node.output_count(); ++i)
    node.set_output(i, node.builder().make(ir::Op::custom, inputs, attributes));
}

constexpr Operator kUnknown{"unknown", import_unknown};

/// Walks all that a model would import, without importing it.
class Survey {
 public:
  explicit Survey(const Model& model) : model_(model) {}

  /// The number of nodes, with functions inlined.
  std::int64_t visit(const GraphProto& graph, const FunctionProto* owner, int depth) {
    if (depth > max_nesting) {
      unsupported("subgraphs and function calls are nested more than {} deep, which is the limit",
                  max_nesting);
    }
    std::int64_t count = 0;
    for (const NodeProto& node : graph.nodes) {
      const Callee callee = model_.resolve(node, owner);
      if (callee.function == nullptr && callee.op == nullptr) note_missing(node, callee.opset);
      count += 1 + (callee.function != nullptr ? visit(*callee.function, depth + 1) : 0);
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) count += visit(*attribute.graph, owner, depth + 1);
      }
      if (count > max_nodes) refuse_size();
    }
    return count;
  }

  void report_missing() const {
    if (missing_.empty()) return;
    std::string list;
    for (const auto& [name, uses] : missing_) {
      list += format("\n  {}, opset {}: node {}", quote(name), uses.opset, quote(uses.first_node));
      if (uses.count > 1) list += format(" and {} more", uses.count - 1);
    }
    unsupported("the model uses {} unsupported operator{}:{}\nExport it without {}, or as ONNX functions",
                missing_.size(), missing_.size() == 1 ? "" : "s", list, missing_.size() == 1 ? "it" : "them");
  }

 private:
  struct Uses {
    std::string_view first_node;
    std::int64_t opset = 0;
    std::int64_t count = 0;
  };
  static constexpr std::int64_t in_progress = -1;

  std::int64_t visit(const FunctionProto& function, int depth) {
    const auto [size, is_new] = sizes_.emplace(&function, in_progress);
    if (is_new) size->second = visit(function.body, &function, depth);
    if (size->second == in_progress)
      invalid("function {} is recursive, which ONNX forbids", quote(function.name));
    return size->second;
  }

  void note_missing(const NodeProto& node, std::int64_t opset) {
    const std::string name = format("{}{}{}", node.domain, node.domain.empty() ? "" : ".", node.op_type);
    ++missing_.emplace(name, Uses{display_name(node), opset}).first->second.count;
  }

  const Model& model_;
  std::map<const FunctionProto*, std::int64_t> sizes_;
  std::map<std::string, Uses> missing_;
};

}  // namespace

Model::Model(ModelProto proto, TensorLoader tensors, bool skips_unknown)
    : proto_(std::move(proto)), tensors_(std::move(tensors)), skips_unknown_(skips_unknown) {
  if (const std::int64_t opset = version_of(proto_.opsets, standard_domain); opset > newest_opset) {
    unsupported("the model uses opset {}, and the newest supported one is {}. Export it with an older opset",
                opset, newest_opset);
  }
  for (const FunctionProto& function : proto_.functions) {
    functions_[{function.domain, function.name, function.overload}] = &function;
  }
  Survey survey(*this);
  survey.visit(proto_.graph, nullptr, 0);
  survey.report_missing();
}

Callee Model::resolve(const NodeProto& node, const FunctionProto* owner) const {
  Callee callee;
  if (owner != nullptr) callee.opset = version_of(owner->opsets, node.domain);
  if (callee.opset == 0) callee.opset = version_of(proto_.opsets, node.domain);
  // Tools that insert operators of another domain often forget to list it.
  if (callee.opset == 0 && node.domain != standard_domain) callee.opset = 1;

  if (const auto found = functions_.find({node.domain, node.op_type, node.overload});
      found != functions_.end()) {
    callee.function = found->second;
  } else {
    callee.op = Registry::instance().find(node.domain, node.op_type, callee.opset);
    if (callee.op == nullptr && skips_unknown_) callee.op = &kUnknown;
  }
  return callee;
}

void Model::count_nodes(const GraphProto& graph) {
  imported_nodes_ += 1 + std::ssize(graph.nodes);
  if (imported_nodes_ > max_nodes) refuse_size();
}

}  // namespace gk::onnx
