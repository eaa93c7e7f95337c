// Editing the nodes of finished kernels.
#pragma once

#include "kir/plan.h"

namespace gk::kir {

void remove_unused_nodes(Kernel& kernel);

/// Loops with no reduction, no index from data and no scatter.
bool is_pointwise(const Kernel& kernel);

bool share_any(const std::vector<BufferId>& a, const std::vector<BufferId>& b);
bool uses(const std::vector<BufferId>& buffers, BufferId buffer);

/// Counts the work of `part` towards the origins and results of `whole`.
void credit(Kernel& whole, const Kernel& part);

}  // namespace gk::kir
