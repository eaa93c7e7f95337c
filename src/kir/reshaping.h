// Rewrites that mean nothing, but let anchors read and write where the data lies instead of through a copy.
#pragma once

#include "kir/lower.h"

namespace gk::kir {

/// Turns a concat of like views of anchors' results into a view of their concat, which they can write to.
void join_before_views(ir::Module& module);

/// Batches of a matmul count as more rows, unless those are not evenly spaced, as after a slice. This
/// broadcasts the right operand in that case, which keeps the batches apart.
void keep_batches_apart(ir::Module& module, const Capabilities& capabilities);

}  // namespace gk::kir
