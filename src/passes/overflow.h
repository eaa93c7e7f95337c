#pragma once

#include <optional>
#include <span>
#include <string>

#include "ir/module.h"

namespace gk::passes {

/// Explains a NaN or infinity in the outputs, by running the module on the reference: names the first of the
/// model's nodes whose result did not fit its type, the range that it needed, and the remedy. Failing that,
/// it names the first that made a NaN, or else an infinity. Nothing if all outputs are finite.
std::optional<std::string> explain_overflow(const ir::Module& module, std::span<const Tensor> inputs);

}  // namespace gk::passes
