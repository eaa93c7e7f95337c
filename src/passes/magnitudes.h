// How large the elements of tensors and weights are.
#pragma once

#include <optional>
#include <vector>

#include "ir/module.h"
#include "passes/weights.h"

namespace gk::passes {

/// The largest finite absolute value. Half holds infinities, such as those that pad a max pool, as they are.
double largest_magnitude(const Tensor& tensor);

/// Constants from here on are masks or scales that leave no room in half.
inline constexpr double kHugeConstant = 1e4;

/// By Instruction::id, an upper bound on the absolute values of each float weight. One that is huge is exact.
/// Large literals are read, on all cores, only if `thorough` and they are not fp16; weights made from unread
/// ones have no bound, and neither has any other value.
std::vector<std::optional<double>> bound_weights(const ir::Module& module, Weights& weights, bool thorough);

}  // namespace gk::passes
