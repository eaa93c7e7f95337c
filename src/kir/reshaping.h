// Rewrites that mean nothing, but let anchors read and write where the data lies instead of through a copy.
#pragma once

#include "kir/lower.h"

namespace gk::kir {

/// Turns a concat of like views of anchors' results into a view of their concat, which they can write to.
void join_before_views(ir::Module& module);

/// Where a concat has the operands of another and then a few anchors' results, as in a DenseNet, makes that
/// other its first operand. Each then lies at the start of the next, and all share one buffer.
void nest_growing_concats(ir::Module& module);
/// Whether the value is such a concat.
bool extends_concat(ir::Value value);

/// Gives a matmul back the two batch axes that were merged for it, as sequences and heads often are, if it
/// can then read an operand in place.
void split_merged_batches(ir::Module& module, const Capabilities& capabilities);

/// Batches of a matmul count as more rows, unless those are not evenly spaced, as after a slice. This
/// broadcasts the right operand in that case, which keeps the batches apart.
void keep_batches_apart(ir::Module& module, const Capabilities& capabilities);

}  // namespace gk::kir
