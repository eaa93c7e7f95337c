#pragma once

#include <optional>
#include <vector>

#include "ir/module.h"

namespace gk::passes {

/// Knows the weights of a module: the values that depend on no input and no symbol, which a target computes
/// once. Instructions added later are taken into account.
class Weights {
 public:
  explicit Weights(const ir::Module& module);
  bool contains(ir::Value value);

  /// fn(operand, vector), where the vector is a weight that varies only along one axis.
  struct PerChannel {
    ir::Value operand;
    ir::Value vector;  ///< Not yet broadcast.
  };
  std::optional<PerChannel> per_channel(ir::Value map, std::int64_t axis);

 private:
  std::vector<std::optional<bool>> known_;
};

}  // namespace gk::passes
