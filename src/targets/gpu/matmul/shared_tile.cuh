// A block's fp32 sums at the start of shared memory, on their way to the epilogue.
#pragma once

#include "targets/gpu/matmul/position.cuh"
#include "targets/gpu/matmul/split_sums.cuh"

namespace gk::gpu::device {

/// The epilogue's parts lie side by side. All Threads of the block call each function.
template <int Rows, int Columns, int Threads>
struct SharedTile {
  static constexpr int kPitch = Columns + 4;  ///< The padding spreads rows over the banks.

  int rows;     ///< That exist.
  int columns;  ///< From the tile's first to the end of a part.

  static GK_DEVICE f32* data() { return reinterpret_cast<f32*>(shared_memory()); }

  GK_DEVICE bool add_partial_sums(f32* partial_sums, u32* counters) const {
    return add_split_sums<Rows, Columns, Threads>(
        rows, partial_sums, counters, [](int row, int column) { return data() + row * kPitch + column; });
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
