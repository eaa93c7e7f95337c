#pragma once

#include "targets/gpu/driver.h"

namespace gk::hip {

/// A visible AMD GPU. It is opened on first use and never closed.
gpu::Driver& open_driver(int device);

}  // namespace gk::hip
