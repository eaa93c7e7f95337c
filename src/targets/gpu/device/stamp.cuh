// The kernel that goes between others to time them.
#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device::stamp {

struct Params {
  u64* time;
};

GK_DEVICE void run(const Params& params) {
  release_dependents();
  wait_for_inputs();
  *params.time = clock_ticks();
}

}  // namespace gk::gpu::device::stamp
