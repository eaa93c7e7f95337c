// Reductions over the threads of a team. Each leaves the result in all of them, and every thread of the block
// must take part. Team sizes are powers of two.
#pragma once

#include "targets/gpu/device/functions.cuh"
#include "targets/gpu/loops/params.cuh"

namespace gk::gpu::device {

/// Over threadIdx.x. Teams larger than a warp need 8 bytes of shared memory for each warp of the block.
template <class T, class Merge>
GK_DEVICE void reduce_row(Vec<T, 1>& total, int team, Merge merge) {
#pragma unroll
  for (int mask = kWarpSize / 2; mask > 0; mask /= 2) {
    if (mask < team) total[0] = merge(total[0], shuffle_xor(total[0], mask));
  }
  if (team <= kWarpSize) return;
  const int warps = team / kWarpSize;
  T* totals = reinterpret_cast<T*>(shared_memory()) + threadIdx.y * warps;
  __syncthreads();
  if (threadIdx.x % kWarpSize == 0) totals[threadIdx.x / kWarpSize] = total[0];
  __syncthreads();
  total[0] = totals[0];
  for (int warp = 1; warp < warps; ++warp) total[0] = merge(total[0], totals[warp]);
}

/// Over threadIdx.y, with a Vec of shared memory for each thread.
template <class T, int N, class Merge>
GK_DEVICE void reduce_column(Vec<T, N>& total, Merge merge) {
  auto* totals = reinterpret_cast<Vec<T, N>*>(shared_memory()) + threadIdx.x;
  __syncthreads();
  for (u32 half = blockDim.y / 2; half > 0; half /= 2) {
    if (threadIdx.y >= half && threadIdx.y < 2 * half) totals[threadIdx.y * blockDim.x] = total;
    __syncthreads();
    if (threadIdx.y < half) {
      const Vec<T, N> other = totals[(threadIdx.y + half) * blockDim.x];
#pragma unroll
      for (int i = 0; i < N; ++i) total[i] = merge(total[i], other[i]);
    }
  }
  if (threadIdx.y == 0) totals[0] = total;
  __syncthreads();
  total = totals[0];
}

/// Where a block keeps its part of one reduction's result for one item, which `slot` counts through.
template <class T, int N>
GK_DEVICE Vec<T, N>& partial_like(const Vec<T, N>& /*total*/, const SplitPasses& passes, u64 slot,
                                  u32 split) {
  return *reinterpret_cast<Vec<T, N>*>(passes.partials + (slot * passes.splits + split) * N);
}

template <class T, int N, class Merge>
GK_DEVICE void merge_partials(Vec<T, N>& total, const SplitPasses& passes, u64 slot, u32 member, u32 team,
                              Merge merge) {
  for (u32 split = member; split < static_cast<u32>(passes.splits); split += team) {
    const Vec<T, N> partial = partial_like(total, passes, slot, split);
#pragma unroll
    for (int i = 0; i < N; ++i) total[i] = merge(total[i], partial[i]);
  }
}

}  // namespace gk::gpu::device
