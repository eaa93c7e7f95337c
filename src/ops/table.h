// The shape rule of each operator.
#pragma once

#include <vector>

#include "ir/module.h"

namespace gk::ops {

/// The result type of `instruction`, from its operands and attributes. (For param, branch and loop it is the
/// type given.) Throws invalid_model where they can never fit; what depends on sizes goes to `requirements`.
ir::Type infer_type(const ir::Instruction& instruction, std::vector<ir::Requirement>& requirements);

/// False if the requirement always holds. Throws invalid_model if it never can.
bool needs_check(const ir::Requirement& requirement);

/// Of two sizes that are required to be equal, the one that results are given.
Expr plainer_size(Expr a, Expr b);

}  // namespace gk::ops
