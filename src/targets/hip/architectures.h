#pragma once

#include <string>
#include <vector>

#include "targets/gpu/architecture.h"

namespace gk::hip {

std::vector<std::string> architecture_names();

/// A typical card of an architecture such as "gfx942". Features may follow, as in "gfx942:sramecc+:xnack-";
/// they are dropped, since the code runs with any. Throws invalid_input, listing the known ones, for others.
gpu::Architecture named_architecture(const std::string& name);

/// That of a GPU here.
gpu::Architecture device_architecture(int device);

}  // namespace gk::hip
