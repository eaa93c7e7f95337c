// How large the elements of tensors and weights are.
#pragma once

#include <optional>
#include <vector>

#include "ir/module.h"
#include "passes/weights.h"

namespace gk::passes {

/// The largest absolute value, NaN aside.
double largest_magnitude(const Tensor& tensor);

/// By Instruction::id, an upper bound on the absolute values of each float weight, which is exact if it is
/// above `limit`. Large literals are read, on all cores, only if their type reaches above `limit`; weights
/// made from unread ones have no bound, and neither has any other value.
std::vector<std::optional<double>> bound_weights(const ir::Module& module, Weights& weights, double limit);

}  // namespace gk::passes
