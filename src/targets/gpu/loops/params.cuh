#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device {

/// A reduction split over blocks takes a launch for each pass, which leaves every block's results in
/// `partials`, and one more to store.
struct SplitPasses {
  u64* partials;  ///< [reduction][item][split][lane], each value in 8 bytes.
  i32 splits;
  i32 pass;  ///< The one to compute, after which the launch ends; -1 if nothing is split.
};

}  // namespace gk::gpu::device
