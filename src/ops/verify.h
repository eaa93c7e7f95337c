#pragma once

#include <string_view>

#include "ir/module.h"

namespace gk::ops {

/// Checks the invariants of a module and its bodies: operands are live and come first, use lists and counts
/// agree with the operands, and each type is what its shape rule gives. Throws an internal error that names
/// the instruction and `stage`, the pass that ran last.
void verify(const ir::Module& module, std::string_view stage = {});

}  // namespace gk::ops
