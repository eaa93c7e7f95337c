// What is known of values at compile time.
#pragma once

#include <optional>

#include "ops/builder.h"

namespace gk::ops {

/// A constant or dim_value equal to `instruction` (typed, but not yet in the module), or null. Only small
/// results are folded: arithmetic on weights is left for the target to do when it loads them.
Value fold(Builder& builder, const ir::Instruction& instruction);

/// The elements of a small integer or bool tensor as expressions, if they are known.
std::optional<Dims> known_sizes(Value value);

/// The elements of a small integer tensor as expressions. Those that depend on data become new symbols.
Dims read_sizes(Builder& builder, Value value, Range range = {});

/// Computes a value that depends on no input and no symbol, whatever its size.
std::optional<Tensor> known_tensor(Value value);

/// The one value of a constant whose elements are all alike, seen through views.
std::optional<double> known_scalar(Value value);

}  // namespace gk::ops
