#pragma once

#include <vector>

#include "kir/plan.h"

namespace gk::kir {

/// Joins neighbouring loop kernels that are independent and have the same axes, which saves their launches.
/// A norm also takes over the kernel that makes an 8-bit copy of its result.
void merge_siblings(const Plan& plan, std::vector<Kernel>& kernels);

}  // namespace gk::kir
