// The order of work in the Hopper attention kernel, and the rings of buffers that it flows through.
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

/// Consecutive tiles of queries, one for each of `groups` warpgroups, against `tiles` tiles of keys.
struct Pass {
  int batch;
  int head;
  int first_column;
  int first_query;
  int groups;  ///< 0 after a block's last pass.
  int tiles;
};

/// The passes of this block. Large ones come first. Neighbouring blocks work on one head, to share its keys
/// in the cache. But a causal problem goes from its last queries, which see most, to its first, and is dealt
/// out back and forth.
template <int kValueWidth, int kTileKeys>
class PassWalker {
 public:
  GK_DEVICE Pass next(const HopperArgs& args) {
    const Problem& problem = args.problem;
    const Schedule& schedule = args.schedule;
    const int index = round_ + seat_;
    if (index >= schedule.count) return {};
    round_ += static_cast<int>(gridDim.x);
    if (problem.causal) seat_ = static_cast<int>(gridDim.x) - 1 - seat_;

    const bool large = index < schedule.large_count;
    const auto [major, minor] = large ? split(index, schedule.large_divisor)
                                      : split(index - schedule.large_count, schedule.small_divisor);
    const auto [head_index, slice] = split(problem.causal ? minor : major, schedule.slices);
    const auto [batch, head] = split(head_index, schedule.heads);
    const int size = large ? schedule.size : schedule.size - 1;
    const int end =
        (large ? schedule.large_end : schedule.small_end) - (problem.causal ? major : minor) * size;
    const int groups = lesser(size, end);
    const int tiles = (visible_keys(problem, kTileQueries * end - 1) + kTileKeys - 1) / kTileKeys;
    return {batch, head, slice * kValueWidth, kTileQueries * (end - groups), groups, tiles};
  }

 private:
  int round_ = 0;
  int seat_ = static_cast<int>(blockIdx.x);
};

}  // namespace gk::gpu::device::attention
