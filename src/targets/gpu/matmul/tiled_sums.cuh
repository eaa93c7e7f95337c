// The arithmetic of tiled.cuh: a block's sums, and the operands in shared memory that they come from.
#pragma once

#include "targets/gpu/device/fragments.cuh"
#include "targets/gpu/matmul/portable_params.cuh"

namespace gk::gpu::device {

/// Rows of one block of an operand, in shared memory. It keeps the orientation that it has in global memory,
/// from where it is copied in aligned pieces of Width elements. Its lines are spread over the banks by
/// padding, or if Swizzled by permuting the pieces of 16 bytes in each.
template <class T, int Rows, int DepthBytes, bool DepthIsContiguous, int Width, bool Swizzled>
struct Panel {
  using Element = T;
  static constexpr int kRows = Rows;
  static constexpr bool kDepthIsContiguous = DepthIsContiguous;
  static constexpr int kWidth = Width;
  static constexpr int kDepth = DepthBytes / sizeof(T);
  static constexpr int kLines = DepthIsContiguous ? Rows : kDepth;
  static constexpr int kLine = DepthIsContiguous ? kDepth : Rows;
  static constexpr int kPadding = Swizzled ? 0 : kPanelPaddingBytes;
  static constexpr int kPitch = kLine + kPadding / sizeof(T);
  static constexpr int kBytes = Rows * (DepthBytes + kPadding);

  T* data;

  GK_DEVICE T* in_line(u32 line, u32 position) const {
    if constexpr (Swizzled) {
      constexpr u32 kPieces = lesser<u32>(kLine * sizeof(T) / 16, 8);
      position ^= line / (8 / kPieces) % kPieces * (16 / sizeof(T));
    }
    return data + static_cast<int>(line * kPitch + position);
  }

  GK_DEVICE T* at(int row, int depth) const {
    return DepthIsContiguous ? in_line(row, depth) : in_line(depth, row);
  }

  /// As `at`, counting from a corner whose row and depth are multiples of 16.
  GK_DEVICE auto from(int first_row, int first_depth) const {
    const Panel rest = {data + (DepthIsContiguous ? first_row : first_depth) * kPitch};
    return [=](int row, int depth) {
      return DepthIsContiguous ? rest.at(row, first_depth + depth) : rest.at(first_row + row, depth);
    };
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
  static constexpr int kSteps = 1;

  GK_DEVICE void add(const A& a, const B& b) {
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

  /// Writes one of Slabs equal stretches of the rows, to the addresses `at(row, column)`.
  template <int Slabs, class At>
  GK_DEVICE void write(int slab, At at) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (i / (kRows / Slabs) != slab) continue;
#pragma unroll
      for (int j = 0; j < 8; ++j) *at(row(i % (kRows / Slabs)), column(j)) = sums_[i][j];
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

/// Likewise on matrix cores. Warps take turns at bands of 16 rows, each in a stretch of the columns.
template <class A, class B, int Threads>
class MatrixSums {
  using T = typename A::Element;
  static constexpr int kStep = kBestDepth<T>;
  static constexpr int kWarpsDown = 2;
  static constexpr int kBands = A::kRows / 16 / kWarpsDown;
  static constexpr int kColumns = B::kRows / (Threads / kWarpSize / kWarpsDown);

 public:
  static constexpr int kSteps = A::kDepth / kStep;

  /// What one step along the depth multiplies.
  struct Operands {
    Fragment<T, kStep> left[kBands];
    Fragment<T, kStep> right[kColumns / 16];
  };

  static GK_DEVICE void read(Operands& operands, const A& a, const B& b, int step) {
#pragma unroll
    for (int i = 0; i < kBands; ++i)
      operands.left[i] = read_left<T, A::kDepthIsContiguous, kStep>(a.from(row(i), step * kStep));
#pragma unroll
    for (int j = 0; j < kColumns / 16; ++j)
      operands.right[j] =
          read_right<T, B::kDepthIsContiguous, kStep>(b.from(column() + 16 * j, step * kStep));
  }

  GK_DEVICE void add(const Operands& operands) {
#pragma unroll
    for (int j = 0; j < kColumns / 16; ++j) {
#pragma unroll
      for (int turn = 0; turn < kBands; ++turn) {
        // To and fro, so that each instruction shares an operand with the one before.
        const int i = j % 2 == 0 ? turn : kBands - 1 - turn;
        multiply(sums_[i] + kLaneSums * j, operands.left[i], operands.right[j]);
      }
    }
  }

  GK_DEVICE void add(const A& a, const B& b) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      Operands operands;
      read(operands, a, b, step);
      add(operands);
    }
  }

  template <int Slabs, class At>
  GK_DEVICE void write(int slab, At at) const {
    constexpr int kPiece = kRun < 4 ? kRun : 4;
#pragma unroll
    for (int i = 0; i < kBands; ++i) {
      if (i / (kBands / Slabs) != slab) continue;
#pragma unroll
      for (int e = 0; e < kCount; e += kPiece) {
        Vec<f32, kPiece> piece;
#pragma unroll
        for (int c = 0; c < kPiece; ++c) piece[c] = sums_[i][e + c];
        store(at(row(i % (kBands / Slabs)) + fragment_row(row_number(e)),
                 column() + fragment_column(0) + column_offset(e)),
              piece);
      }
    }
  }

 private:
  static constexpr int kCount = kColumns / 16 * kLaneSums;
  static GK_DEVICE int row(int band) {
    return 16 * (kWarpsDown * band + static_cast<int>(threadIdx.x / kWarpSize % kWarpsDown));
  }
  static GK_DEVICE int column() { return static_cast<int>(threadIdx.x / kWarpSize / kWarpsDown * kColumns); }

  f32 sums_[kBands][kCount] = {};
};

}  // namespace gk::gpu::device
