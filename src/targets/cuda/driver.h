#pragma once

#include "targets/cuda/context.h"
#include "targets/gpu/driver.h"

namespace gk::cuda {

/// A visible GPU, through its primary context. It is opened on first use and never closed.
gpu::Driver& open_driver(int device);

}  // namespace gk::cuda
