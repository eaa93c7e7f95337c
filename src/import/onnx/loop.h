// The loop that Loop, Scan and SequenceMap are made of.
#pragma once

#include <functional>

#include "import/onnx/node.h"

namespace gk::onnx {

/// One pass through a loop's body. All its values belong to the module of `builder`.
struct Iteration {
  Builder& builder;
  Value number;  ///< An int64 scalar.
  Value condition;
  Items carried;
  Items operands;
  /// Imports the graph on these inputs.
  std::function<Items(const Items&)> import;
};

struct Loop {
  Value limit = nullptr;      ///< An int64 scalar.
  Value condition = nullptr;  ///< A bool scalar. If it is null, the loop runs to its limit.
  Items carried;
  Items operands;  ///< Outer values that `body` needs, beside those that the graph names.
  /// Gives the next condition, the next carried items, and the tensors to stack.
  std::function<Items(const Iteration&)> body;
};

/// Gives the last carried items, then the stacked tensors. A short loop of known length is unrolled.
Items import_loop(Node& node, const GraphProto& graph, const Loop& loop);

}  // namespace gk::onnx
