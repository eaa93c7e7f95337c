// The arithmetic of tiled.cuh: a block's sums, and the operands in shared memory that they come from.
#pragma once

#include "targets/gpu/device/fragments.cuh"
#include "targets/gpu/matmul/portable_params.cuh"

namespace gk::gpu::device {

/// Rows of one block of an operand, in shared memory. It keeps the orientation that it has in global memory,
/// from where it is copied in aligned pieces of Width elements.
template <class T, int Rows, int DepthBytes, bool DepthIsContiguous, int Width>
struct Panel {
  using Element = T;
  static constexpr int kRows = Rows;
  static constexpr bool kDepthIsContiguous = DepthIsContiguous;
  static constexpr int kWidth = Width;
  static constexpr int kDepth = DepthBytes / sizeof(T);
  static constexpr int kLines = DepthIsContiguous ? Rows : kDepth;
  static constexpr int kLine = DepthIsContiguous ? kDepth : Rows;
  static constexpr int kPitch = kLine + kTiledPaddingBytes / sizeof(T);
  static constexpr int kBytes = Rows * (DepthBytes + kTiledPaddingBytes);

  T* data;

  GK_DEVICE T* at(int row, int depth) const {
    return data + (DepthIsContiguous ? row * kPitch + depth : depth * kPitch + row);
  }

  GK_DEVICE void read_four(f32 (&values)[4], int row, int depth) const {
    if constexpr (DepthIsContiguous) {
      const Vec<T, 4> stored = load<4>(at(row, depth));
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] = widen(stored[i]);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] = widen(*at(row, depth + i));
    }
  }
};

/// A thread's share of a tile, in plain fp32 arithmetic: 8 columns of every 16th row, spread evenly.
template <class A, class B, int Threads>
class ScalarSums {
 public:
  /// `meanwhile` is called once, on the way.
  template <class Meanwhile>
  GK_DEVICE void add(const A& a, const B& b, Meanwhile meanwhile) {
    meanwhile();
#pragma unroll 1
    for (int depth = 0; depth < A::kDepth; depth += 4) {
      f32 left[kRows][4];
#pragma unroll
      for (int i = 0; i < kRows; ++i) a.read_four(left[i], row(i), depth);
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        f32 right[4];
        b.read_four(right, column(j), depth);
#pragma unroll
        for (int i = 0; i < 4 * kRows; ++i)
          sums_[i % kRows][j] += left[i % kRows][i / kRows] * right[i / kRows];
      }
    }
  }

  /// Writes one of Slabs equal stretches of the rows.
  template <int Slabs>
  GK_DEVICE void write(int slab, f32* tile, int pitch) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (i / (kRows / Slabs) != slab) continue;
#pragma unroll
      for (int j = 0; j < 8; ++j) tile[row(i % (kRows / Slabs)) * pitch + column(j)] = sums_[i][j];
    }
  }

 private:
  static constexpr int kRows = A::kRows / 16;
  static constexpr int kAcross = B::kRows / 8;
  static_assert(Threads == 16 * kAcross);
  static GK_DEVICE int row(int i) { return static_cast<int>(threadIdx.x) / kAcross + 16 * i; }
  static GK_DEVICE int column(int j) { return static_cast<int>(threadIdx.x) % kAcross + kAcross * j; }

  f32 sums_[kRows][8] = {};
};

/// Likewise on matrix cores: a warp has every other band of 16 rows, in a stretch of the columns.
template <class A, class B, int Threads>
class MatrixSums {
 public:
  template <class Meanwhile>
  GK_DEVICE void add(const A& a, const B& b, Meanwhile meanwhile) {
    constexpr int kStep = kBestDepth<T>;
#pragma unroll
    for (int depth = 0; depth < A::kDepth; depth += kStep) {
      Fragment<T, kStep> left[kBands];
#pragma unroll
      for (int i = 0; i < kBands; ++i)
        left[i] = read_left<A::kDepthIsContiguous, kStep>(a.at(row(i), depth), A::kPitch);
#pragma unroll
      for (int j = 0; j < kColumns / 16; ++j) {
        const auto right =
            read_right<B::kDepthIsContiguous, kStep>(b.at(column() + 16 * j, depth), B::kPitch);
#pragma unroll
        for (int i = 0; i < kBands; ++i) multiply(sums_[i] + kLaneSums * j, left[i], right);
      }
      if (depth == 0) meanwhile();
    }
  }

  template <int Slabs>
  GK_DEVICE void write(int slab, f32* tile, int pitch) const {
    constexpr int kPiece = kRun < 4 ? kRun : 4;
    tile += column() + fragment_column(0);
#pragma unroll
    for (int i = 0; i < kBands; ++i) {
      if (i / (kBands / Slabs) != slab) continue;
#pragma unroll
      for (int e = 0; e < kCount; e += kPiece) {
        Vec<f32, kPiece> piece;
#pragma unroll
        for (int c = 0; c < kPiece; ++c) piece[c] = sums_[i][e + c];
        store(tile + (row(i % (kBands / Slabs)) + fragment_row(row_number(e))) * pitch + column_offset(e),
              piece);
      }
    }
  }

 private:
  using T = typename A::Element;
  static constexpr int kBands = A::kRows / 32;
  static constexpr int kColumns = B::kRows / (Threads / kWarpSize / 2);
  static constexpr int kCount = kColumns / 16 * kLaneSums;
  static GK_DEVICE int row(int band) {
    return 32 * band + static_cast<int>(threadIdx.x / kWarpSize % 2 * 16);
  }
  static GK_DEVICE int column() { return static_cast<int>(threadIdx.x / kWarpSize / 2 * kColumns); }

  f32 sums_[kBands][kCount] = {};
};

}  // namespace gk::gpu::device
