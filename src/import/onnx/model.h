#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <tuple>

#include "import/onnx/proto.h"
#include "import/onnx/registry.h"
#include "import/onnx/tensor_loader.h"

namespace gk::onnx {

/// What a node calls: one of the model's own functions, a built-in operator, or neither.
struct Callee {
  const FunctionProto* function = nullptr;
  const Operator* op = nullptr;
  std::int64_t opset = 0;
};

/// A parsed model, with what all scopes share while it is imported.
class Model {
 public:
  /// Throws one error that lists every unsupported operator, unless they are skipped, and refuses functions
  /// that recurse or that expand past the limits.
  Model(ModelProto proto, TensorLoader tensors, bool skips_unknown = false);

  const GraphProto& graph() const { return proto_.graph; }
  Tensor load(const TensorProto& tensor) { return tensors_.load(tensor); }
  /// For a node in the body of `owner`, which is null outside functions.
  Callee resolve(const NodeProto& node, const FunctionProto* owner) const;

  /// Counts the nodes of a graph that is about to be imported, since unrolled loops import theirs many times.
  void count_nodes(const GraphProto& graph);
  void reset_count() { imported_nodes_ = 0; }

 private:
  ModelProto proto_;
  TensorLoader tensors_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
  std::int64_t imported_nodes_ = 0;
  bool skips_unknown_;
};

}  // namespace gk::onnx
