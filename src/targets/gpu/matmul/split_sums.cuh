// Adds up a tile of sums whose summed axis is split along the grid's y.
#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device {

/// The last of a tile's blocks to arrive adds up all their sums, in a fixed order, and returns true.
/// in_tile(row, column) is where a block has them in shared memory. All its Threads must call this.
template <int Rows, int Columns, int Threads, class InTile>
GK_DEVICE bool add_split_sums(int rows, f32* partial_sums, u32* counters, InTile in_tile) {
  constexpr int kArea = Rows * Columns;
  const int count = rows * Columns;
  f32* all = partial_sums + static_cast<i64>(blockIdx.x) * gridDim.y * kArea;
  for (int i = 4 * static_cast<int>(threadIdx.x); i < count; i += 4 * Threads) {
    store(all + blockIdx.y * kArea + i, load<4>(in_tile(i / Columns, i % Columns)));
  }
  if (!is_last_block(counters + blockIdx.x, gridDim.y)) return false;
  for (int i = 4 * static_cast<int>(threadIdx.x); i < count; i += 4 * Threads) {
    Vec<f32, 4> total = {};
#pragma unroll 4
    for (u32 split = 0; split < gridDim.y; ++split) {
      const auto* word = reinterpret_cast<const Word<16>::Type*>(all + split * kArea + i);
      const auto values = bit_cast<Vec<f32, 4>>(load_coherent(word));
#pragma unroll
      for (int lane = 0; lane < 4; ++lane) total[lane] += values[lane];
    }
    store(in_tile(i / Columns, i % Columns), total);
  }
  __syncthreads();
  return true;
}

}  // namespace gk::gpu::device
