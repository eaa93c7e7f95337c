#pragma once

#include <string>

#include "ir/module.h"

namespace gk::driver {

/// Applies a pass by its own name or by that of MIGraphX's which does the same work.
void apply_named_pass(ir::Module& module, const std::string& name);

}  // namespace gk::driver
