#pragma once

#include <span>
#include <string>

#include "ir/module.h"

namespace gk::driver {

/// Interprets `module` to find where finite values first turn into NaN or infinity. Gives that node of the
/// model, its range and the remedy; or says that there is none, or none within the first `seconds`.
std::string explain_overflow(const ir::Module& module, std::span<const Tensor> inputs, double seconds);

}  // namespace gk::driver
