#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device {

struct DetachedParams {
  const f32* raw;
  i64 items;           ///< Below 2^31.
  Divisor extents[4];  ///< Of the kernel's axes, the last counted in vectors.
};

}  // namespace gk::gpu::device
