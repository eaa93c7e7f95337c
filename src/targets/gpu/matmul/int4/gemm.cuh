// Products of many rows with 4-bit weights. The warps of a block share rows of A, and each has its own pair
// of strips.
#pragma once

#include "targets/gpu/matmul/int4/sums.cuh"
#include "targets/gpu/matmul/shared_tile.cuh"

namespace gk::gpu::device {

/// Weights is a Record. A stage holds a record's depth of A, then a record for each warp.
template <class Weights, class Sums, int Stages, class Epilogue>
class Int4Gemm {
 public:
  GK_DEVICE explicit Int4Gemm(const Int4Params& params) : p_(params), source_(params) {
    const int down = divide(static_cast<int>(blockIdx.x), p_.tiles_across);
    across_ = static_cast<int>(blockIdx.x) - down * size(p_.tiles_across);
    row_ = down * kRows;
    rows_ = lesser(kRows, p_.m - row_);
  }

  GK_DEVICE void run(const typename Epilogue::Args& args) const {
    constexpr int kPartColumns = kColumns / Epilogue::kParts;
    Sums sums;
    multiply(sums);
    __syncthreads();
    sums.each([](int strip, int column, int row, f32 sum) {
      const int first =
          Epilogue::kParts == 2 ? strip * kInt4GemmWarps + warp_in_block() : 2 * warp_in_block() + strip;
      Tile::data()[row * Tile::kPitch + first * kStripColumns + column] = sum;
    });
    __syncthreads();
    const Tile tile{rows_, p_.n - across_ * kPartColumns};
    if (gridDim.y > 1 && !tile.add_partial_sums(p_.partial_sums, p_.counters)) return;
    tile.template finish<Epilogue>(args, 0, 0, row_, across_ * kPartColumns);
  }

 private:
  using T = typename Weights::Element;
  static constexpr int kRows = Sums::kRows;
  static constexpr int kColumns = kInt4GemmWarps * kPairColumns;
  static constexpr int kThreads = kInt4GemmWarps * kWarpSize;
  static constexpr int kPanelBytes = kRows * kRecordDepth * sizeof(T);
  using Tile = SharedTile<kRows, kColumns, kThreads>;

  /// Slabs of rows of 128 bytes, swizzled as wgmma reads them.
  struct Panel {
    u8* data;
    int rows;

    GK_DEVICE T* at(int row, int depth) const {
      const u32 byte = depth * sizeof(T);
      return reinterpret_cast<T*>(data + (byte / 128 * kRows + row) * 128 + (byte % 128 ^ (row & 7) * 16));
    }
  };

  GK_DEVICE Panel panel(int stage) const { return {shared_memory() + stage * kPanelBytes, rows_}; }
  static GK_DEVICE Weights weights(int stage) {
    return {shared_memory() + Stages * kPanelBytes +
            (stage * kInt4GemmWarps + warp_in_block()) * Weights::kBytes};
  }

  GK_DEVICE void copy_weights(int stage, int record) const {
    const int pair = lesser(across_ * kInt4GemmWarps + warp_in_block(), p_.pairs - 1);
    source_.start_copy(weights(stage), Weights::place_of(p_, pair) + record);
  }

  GK_DEVICE void copy_rows(int stage, int record) const {
    constexpr int kPieces = kRecordDepth * sizeof(T) / 16;
    constexpr int kApart = kThreads / kPieces;
    const int depth = static_cast<int>(threadIdx.x % kPieces * (16 / sizeof(T)));
    const int first = static_cast<int>(threadIdx.x / kPieces);
    const bool is_inside = record * kRecordDepth + depth < p_.k;
    const T* from =
        static_cast<const T*>(p_.a) + (row_ + first) * p_.a_stride + record * kRecordDepth + depth;
#pragma unroll
    for (int i = 0; i < kRows; i += kApart, from += kApart * p_.a_stride) {
      const bool exists = is_inside && first + i < rows_;
      copy_async(panel(stage).at(first + i, depth), exists ? from : p_.a, exists);
    }
  }

  GK_DEVICE void multiply(Sums& sums) const {
    const int first = static_cast<int>(blockIdx.y) * p_.records_per_split;
    const int count = lesser(p_.records_per_split, p_.records - first);
#pragma unroll 1
    for (int i = 0; i < lesser(Stages - 1, count); ++i) {
      if (p_.b_is_constant) copy_weights(i, first + i);
    }
    wait_for_inputs();
    release_dependents();
#pragma unroll 1
    for (int i = 1 - Stages; i < count; ++i) {
      wait_for_copies<Stages - 2>();
      Sums::publish_copies();
      __syncthreads();
      const int ahead = i + Stages - 1;
      if (ahead < count) {
        if (i >= 0 || !p_.b_is_constant) copy_weights(ahead % Stages, first + ahead);
        copy_rows(ahead % Stages, first + ahead);
      }
      commit_copies();
      if (i >= 0) sums.add(weights(i % Stages), panel(i % Stages));
    }
  }

  const Int4Params& p_;
  const typename Weights::Source source_;
  int across_;
  int row_;
  int rows_;
};

}  // namespace gk::gpu::device
