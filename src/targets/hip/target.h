#pragma once

#include "targets/gpu/vendor.h"

namespace gk::hip {

/// AMD.
const gpu::Vendor& vendor();

}  // namespace gk::hip
