#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>

#include "ir/module.h"

namespace gk::passes {

/// Explains a NaN or infinity that was seen in the outputs, by running the module on the reference: names the
/// first of the model's nodes whose result did not fit its type, the range that it needed, and the remedy.
/// Failing that, it names the first that made a NaN, or else an infinity. Nothing if there is no overflow and
/// the reference's outputs are finite. The reference is slow, so no instruction is started after `seconds`.
std::optional<std::string> explain_overflow(const ir::Module& module, std::span<const Tensor> inputs,
                                            double seconds = std::numeric_limits<double>::infinity());

}  // namespace gk::passes
