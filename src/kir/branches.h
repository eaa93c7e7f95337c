#pragma once

#include <vector>

#include "kir/plan.h"

namespace gk::kir {

/// Moves pointwise kernels that read some columns of a product into its epilogue, as guarded stores. So the
/// merged projection of queries, keys and values also rotates them and writes the cache. Set-up kernels and
/// buffers that this needs are added to `plan`.
void absorb_branches(Plan& plan, std::vector<Kernel>& kernels);

}  // namespace gk::kir
