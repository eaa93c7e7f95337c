// A warpgroup that computes the few rows of A itself, into shared memory (see loops/prologue.h).
#pragma once

#include "targets/gpu/device/hopper.cuh"
#include "targets/gpu/matmul/wgmma_params.cuh"

namespace gk::gpu::device {

struct NoPrologue {
  struct Args {};
};

/// It is the block's first warpgroup. Pieces of 16 bytes lie in the order [piece, row].
class RowCrew {
 public:
  /// From `offset` on, shared memory has room for the rows and for kCrewBytes more.
  GK_DEVICE RowCrew(int offset, int rows) : offset_(offset), rows_(rows) {}

  template <class Prologue>
  GK_DEVICE void compute(const typename Prologue::Args& args) {
#pragma unroll 1
    for (int row = 0; row < rows_; ++row) Prologue::run(args, *this, row);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    meet();
  }

  /// For wgmma: 64 rows from `piece` on. Its groups of 8 rows overlap, so those that do not exist repeat
  /// other data.
  GK_DEVICE u64 descriptor(int piece) const {
    const u32 start = (shared_address(shared_memory()) + offset_ + kCrewTotalsBytes) & 0x3ffff;
    return static_cast<u32>(rows_) << 16 | (start / 16 + piece * rows_);
  }

  static GK_DEVICE u32 member() { return threadIdx.x; }
  static GK_DEVICE bool writes() { return blockIdx.x == 0; }

  static GK_DEVICE void wait() {
    wait_for_inputs();
    release_dependents();
  }

  template <class T, class Merge>
  GK_DEVICE void reduce(Vec<T, 1>& total, Merge merge) {
#pragma unroll
    for (int mask = kWarpSize / 2; mask > 0; mask /= 2)
      total[0] = merge(total[0], shuffle_xor(total[0], mask));
    // Two places take turns, so that one barrier is enough.
    turn_ ^= kCrewTotalsBytes / 2;
    T* totals = reinterpret_cast<T*>(shared_memory() + offset_ + turn_);
    if (member() % kWarpSize == 0) totals[member() / kWarpSize] = total[0];
    meet();
    total[0] = merge(merge(totals[0], totals[1]), merge(totals[2], totals[3]));
  }

  template <class T>
  GK_DEVICE void keep(int row, int chunk, const Vec<T, 8>& values) const {
    static_assert(sizeof(values) == 16);
    store(reinterpret_cast<T*>(shared_memory() + offset_ + kCrewTotalsBytes) + (chunk * rows_ + row) * 8,
          values);
  }

 private:
  static GK_DEVICE void meet() { sync_threads(1, kWarpgroupSize); }

  int offset_;
  int rows_;
  int turn_ = 0;
};

}  // namespace gk::gpu::device
