// How key/value caches are laid out.
#pragma once

#include <span>
#include <vector>

#include "kir/lower.h"
#include "passes/caches.h"

namespace gk::kir {

/// Both tensors are laid out as if the axis had `room` rows, so they may be one buffer. The three symbols are
/// bound by the run, and are shared by the caches of one length.
struct Cache : passes::Cache {
  Expr past_room;
  Expr present_room;
  Expr copied;  ///< The rows to copy to the output: all that it keeps, or none if they are there already.
};

std::vector<Cache> lay_out_caches(const ir::Module& module);

/// As lower, with the parameters and outputs of `caches` laid out as they say.
Plan lower(ir::Module& module, const Capabilities& capabilities, std::span<const Cache> caches);

}  // namespace gk::kir
