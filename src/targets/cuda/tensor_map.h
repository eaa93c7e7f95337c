#pragma once

#include "targets/gpu/launch.h"

namespace gk::cuda {

/// The driver's context must be current.
gpu::device::TensorMap encode_tensor_map(const gpu::TensorMapLayout& layout);

}  // namespace gk::cuda
