// Key/value caches: outputs that are an input with more rows at its end.
#pragma once

#include <span>
#include <vector>

#include "kir/lower.h"

namespace gk::kir {

/// Both tensors are laid out as if the axis had `room` rows, so they may be one buffer. The three symbols are
/// bound by the run, and are shared by the caches of one length.
struct Cache {
  std::size_t parameter = 0;
  std::size_t output = 0;
  std::int64_t axis = 0;
  Expr past_room;
  Expr present_room;
  Expr
      copied;  ///< The rows to copy from the parameter to the output: all, or none if they are there already.
};

std::vector<Cache> find_caches(const ir::Module& module);

/// As lower, with the parameters and outputs of `caches` laid out as they say.
Plan lower(ir::Module& module, const Capabilities& capabilities, std::span<const Cache> caches);

}  // namespace gk::kir
