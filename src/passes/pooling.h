// Finds max pooling, which the IR spells as pad, window, reduce and reshape.
#pragma once

#include <optional>

#include "ops/builder.h"

namespace gk::passes {

struct MaxPool {
  ir::Value input = nullptr;
  ir::Values steps;  ///< First to last.

  /// The same pooling of another tensor, of any type.
  ir::Value apply(ops::Builder& builder, ir::Value x) const;
};

/// The pooling of floats or 8-bit integers that ends in `value`, if it leaves axes 0 and 1 alone and nothing
/// else needs its steps.
std::optional<MaxPool> as_max_pool(ir::Value value);

}  // namespace gk::passes
