// For a host that has read a model itself, and hands over a part of it.
#pragma once

#include "base/error.h"
#include "import/onnx/import.h"
#include "import/onnx/tensor_loader.h"

namespace gk::onnx {

/// An error in one node. If that is in a subgraph or function, the node is the outermost one.
class NodeError : public Error {
 public:
  NodeError(ErrorKind kind, const std::string& message, const NodeProto& node) : Error(kind, message) {
    for (const std::string_view name : node.outputs) {
      if (!name.empty()) output_ = name;
    }
  }
  /// One of its outputs, since a node's own name need not be unique.
  const std::string& output() const { return output_; }

 private:
  std::string output_;
};

/// The nodes of each graph must be in running order.
ir::Module import_proto(ModelProto proto, TensorLoader tensors, const ImportOptions& options = {});

}  // namespace gk::onnx
