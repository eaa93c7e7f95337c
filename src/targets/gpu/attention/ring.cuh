// Rings of buffers in shared memory, between the warps that fill them and those that use them.
#pragma once

#include "targets/gpu/attention/softmax.cuh"
#include "targets/gpu/device/hopper.cuh"

namespace gk::gpu::device::attention {

/// A position in a ring of buffers, with the parity of its barriers' current phase.
template <int kSize>
struct RingPosition {
  int slot = 0;
  int parity = 0;

  GK_DEVICE void advance() {
    if (++slot == kSize) {
      slot = 0;
      parity ^= 1;
    }
  }
};

/// The barriers of a ring of buffers.
template <int kSize>
struct Ring {
  u64 filled[kSize];
  u64 emptied[kSize];

  GK_DEVICE void init(int producers, int consumers) {
    for (int slot = 0; slot < kSize; ++slot) {
      mbarrier_init(shared_address(filled + slot), producers);
      mbarrier_init(shared_address(emptied + slot), consumers);
    }
  }
  GK_DEVICE void wait_emptied(RingPosition<kSize> at) {
    mbarrier_wait(shared_address(emptied + at.slot), at.parity ^ 1);
  }
  GK_DEVICE void wait_filled(RingPosition<kSize> at) { mbarrier_wait(filled_barrier(at), at.parity); }
  GK_DEVICE u32 filled_barrier(RingPosition<kSize> at) { return shared_address(filled + at.slot); }
  /// Called by each consuming warp.
  GK_DEVICE void release(RingPosition<kSize>& at) {
    if (lane_index() == 0) mbarrier_arrive(shared_address(emptied + at.slot));
    at.advance();
  }
};

}  // namespace gk::gpu::device::attention
