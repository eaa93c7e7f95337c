// One of ONNX Runtime's graphs, in the form that the ONNX importer reads.
#pragma once

#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "import/onnx/import.h"
#include "import/onnx/proto.h"
#include "ort/overrides.h"

namespace gk::ort {

struct GraphNode {
  const OrtNode* handle = nullptr;  ///< Valid only during the callback that gave the graph.
  onnx::NodeProto proto;
  std::vector<std::string_view> reads;  ///< Its inputs, and the outer values that its subgraphs read.
  std::string obstacle;   ///< Why graphkiln cannot run it, if that is plain without importing it.
  bool is_taken = false;  ///< By a provider that came earlier, or by this one.
};

/// Some nodes of a graph, with what they need from the rest and give to it.
struct Part {
  std::vector<std::size_t> nodes;  ///< In running order.
  std::vector<onnx::ValueInfo> inputs;
  std::vector<std::string_view> outputs;
};

struct Graph {
  /// Weights in side files are mapped either way.
  enum class Weights : std::uint8_t {
    borrowed,  ///< Valid only during the callback that gave the graph.
    kept,      ///< But `constants` are borrowed if any is overridden: the first run then brings them all.
  };

  Graph(const Host& host, const OrtGraph* graph, Weights weights, Overrides& overrides);

  /// Whether it reads a constant that the session replaces.
  bool is_overridden(const Part& part) const;

  /// Throws onnx::NodeError if one node is to blame.
  ir::Module import(const Part& part, const onnx::ImportOptions& options = {}) const;

  std::vector<GraphNode> nodes;  ///< In running order.
  std::unordered_set<std::string_view> outputs;
  std::unordered_map<std::string_view, onnx::TypeProto> types;  ///< Of all that `nodes` read and write.
  std::unordered_map<std::string_view, onnx::TensorProto> constants;
  std::unordered_set<std::string_view> overridden;  ///< Those `constants` that the session replaces.
  std::vector<onnx::Opset> opsets;
  std::string model_path;                  ///< Empty for a model from memory.
  std::shared_ptr<const Storage> storage;  ///< Of all the texts and weights above.
};

/// Whether graphkiln has all the operators in the branch or loop that `graph` is a body of. False for a main
/// graph.
bool is_in_supported_node(const Host& host, const OrtGraph* graph);

}  // namespace gk::ort
