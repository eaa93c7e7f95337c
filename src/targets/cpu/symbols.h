#pragma once

#include <vector>

#include "kir/plan.h"

namespace gk::cpu {

/// Every symbol that planning a kernel can depend on.
std::vector<Expr> symbols_of(const kir::Plan& plan, const kir::Kernel& kernel);

}  // namespace gk::cpu
