#pragma once

#include <vector>

#include "kir/plan.h"

namespace gk::kir {

/// Joins neighbouring loop kernels that are independent and have the same axes, which saves their launches.
void merge_siblings(std::vector<Kernel>& kernels);

}  // namespace gk::kir
