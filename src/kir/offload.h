// Rewrites the host's operators so that kernels do their work, and only a number crosses to or from the host.
#pragma once

#include <optional>

#include "ir/module.h"

namespace gk::kir {

/// A copy of the module in which, outside its bodies,
/// - nonzero is a scan and a scatter, and the host reads the count;
/// - nms is a sort, the form of nms that marks boxes, and such a nonzero;
/// - random with no seed is a hash of each position, under a key that the host draws.
///
/// Nothing if the module has none of them.
std::optional<ir::Module> offload(const ir::Module& module);

}  // namespace gk::kir
