// A block's fp32 sums at the start of shared memory, on their way to the epilogue.
#pragma once

#include "targets/gpu/matmul/position.cuh"

namespace gk::gpu::device {

/// The epilogue's parts lie side by side. All Threads of the block call each function.
template <int Rows, int Columns, int Threads>
struct SharedTile {
  static constexpr int kPitch = Columns + 4;  ///< The padding spreads rows over the banks.

  int rows;     ///< That exist.
  int columns;  ///< From the tile's first to the end of a part.

  static GK_DEVICE f32* data() { return reinterpret_cast<f32*>(shared_memory()); }

  /// The grid's y splits a tile. The last of its blocks to arrive adds up all their sums, in a fixed order,
  /// and returns true.
  GK_DEVICE bool add_partial_sums(f32* partial_sums, u32* counters) const {
    constexpr int kArea = Rows * Columns;
    const int count = rows * Columns;
    f32* all = partial_sums + static_cast<i64>(blockIdx.x) * gridDim.y * kArea;
    const auto in_tile = [](int i) { return data() + i / Columns * kPitch + i % Columns; };
    for (int i = 4 * static_cast<int>(threadIdx.x); i < count; i += 4 * Threads) {
      store(all + blockIdx.y * kArea + i, load<4>(in_tile(i)));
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
      store(in_tile(i), total);
    }
    __syncthreads();
    return true;
  }

  /// Runs the epilogue, for a tile that starts at this place of the result.
  template <class Epilogue>
  GK_DEVICE void finish(const typename Epilogue::Args& args, int outer, int inner, int first_row,
                        int first_column) const {
    constexpr int kWidth = Epilogue::kWidth;
    constexpr int kPartColumns = Columns / Epilogue::kParts;
    constexpr int kAcross = kPartColumns / kWidth;
    const int across = static_cast<int>(threadIdx.x) % kAcross * kWidth;
    if (across >= columns) return;
    const auto constants = Epilogue::load_columns(args, first_column + across);
#pragma unroll 1
    for (int row = static_cast<int>(threadIdx.x) / kAcross; row < rows; row += Threads / kAcross) {
      f32 values[Epilogue::kParts][kWidth];
#pragma unroll
      for (int part = 0; part < Epilogue::kParts; ++part) {
        const auto run = load<kWidth>(data() + row * kPitch + part * kPartColumns + across);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) values[part][i] = run[i];
      }
      const auto at = epilogue_position<Epilogue>(outer, inner, first_row + row, first_column + across);
      Epilogue::apply(args, at.lanes, constants, Epilogue::load(args, at.lanes), values);
    }
  }
};

}  // namespace gk::gpu::device
