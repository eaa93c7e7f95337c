// Work of norms that a neighbouring product can do on the way.
#pragma once

#include <vector>

#include "kir/lower.h"

namespace gk::kir {

/// Makes kernels that reduce along the rows of a matmul's `a` and write it the matmul's prologue. That pays
/// with one or two rows, so it is done only where the graph `decodes` or never has more.
void attach_prologues(const Plan& plan, std::vector<Kernel>& kernels, bool decodes);

/// Has products leave Moments for the group norms that read large results of theirs.
void attach_moments(Plan& plan, std::vector<Kernel>& kernels, const Capabilities& capabilities);

}  // namespace gk::kir
