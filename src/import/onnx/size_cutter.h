#pragma once

#include <unordered_map>

#include "ops/builder.h"

namespace gk::onnx {

/// Keeps the sizes of one module's values simple enough to reason about. A size that is clamped or broadcast
/// holds its operand several times, so a chain of such nodes would grow it exponentially. Past a bound, it is
/// given a symbol of its own, whose value is computed at run time.
class SizeCutter {
 public:
  /// `value`, or an equal one with simpler sizes.
  ir::Value simplified(ops::Builder& b, ir::Value value);

 private:
  Dims cut(ops::Builder& b, Dims sizes);

  std::unordered_map<Expr, Expr> symbols_;
};

}  // namespace gk::onnx
