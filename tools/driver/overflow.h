#pragma once

#include <span>
#include <string>

#include "ir/module.h"

namespace gk::driver {

/// Interprets `module` to find where finite values first turn into NaN or infinity. Gives that node of the
/// model, its range and the remedy.
std::string explain_overflow(const ir::Module& module, std::span<const Tensor> inputs);

}  // namespace gk::driver
