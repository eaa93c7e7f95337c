// Matrix products and convolutions of any layout, on any GPU. A block of 2 * Size threads computes a square
// tile, and passes it through shared memory to the epilogue.
#pragma once

#include "targets/gpu/matmul/portable_params.cuh"
#include "targets/gpu/matmul/position.cuh"

namespace gk::gpu::device {

/// Size rows of one block of an operand, in shared memory. It keeps the orientation that it has in global
/// memory, from where it is copied in aligned pieces of Width elements.
template <class T, int Size, bool DepthIsContiguous, int Width>
struct Panel {
  using Element = T;
  static constexpr int kSize = Size;
  static constexpr bool kDepthIsContiguous = DepthIsContiguous;
  static constexpr int kWidth = Width;
  static constexpr int kDepth = kTiledDepthBytes / sizeof(T);
  static constexpr int kLine = DepthIsContiguous ? kDepth : Size;
  static constexpr int kPitch = kLine + kTiledPaddingBytes / sizeof(T);
  static constexpr int kBytes = Size * (kTiledDepthBytes + kTiledPaddingBytes);

  T* data;

  GK_DEVICE T* at(int row, int depth) const {
    return data + (DepthIsContiguous ? row * kPitch + depth : depth * kPitch + row);
  }

  /// `source(row, depth)` is the address of a piece, or null for zeros. `anywhere` is any valid address.
  template <bool Async, class Source>
  GK_DEVICE void fill(const void* anywhere, Source source) const {
    constexpr int kPieces = kLine / Width;
    const int along = static_cast<int>(threadIdx.x) % kPieces * Width;
#pragma unroll 4
    for (int i = 0; i < kDepth / Width / 2; ++i) {
      const int line = static_cast<int>(threadIdx.x) / kPieces + i * (2 * Size / kPieces);
      const T* from = DepthIsContiguous ? source(line, along) : source(along, line);
      T* to = data + line * kPitch + along;
      if constexpr (Async && Width * sizeof(T) >= 4) {
        copy_async<Width * sizeof(T)>(to, from != nullptr ? from : anywhere, from != nullptr);
      } else {
        store(to, from != nullptr ? load<Width>(from) : Vec<T, Width>{});
      }
    }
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

  /// The quarters of a 16 by 16 square, going down the rows first.
  GK_DEVICE void read_square(u32 (&quarters)[4], int row, int depth) const {
    const int lane = static_cast<int>(threadIdx.x) % 32;
    row += lane / 8 % 2 * 8;
    depth += lane / 16 * 8;
    load_matrices<!DepthIsContiguous>(
        quarters, DepthIsContiguous ? at(row + lane % 8, depth) : at(row, depth + lane % 8));
  }
};

/// A thread's share of a tile, in plain fp32 arithmetic: 8 columns of Size / 16 rows, spread evenly.
template <int Size>
class ScalarSums {
 public:
  template <class A, class B>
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

  GK_DEVICE void write(f32* tile, int pitch) const {
#pragma unroll
    for (int i = 0; i < kRows * 8; ++i) tile[row(i / 8) * pitch + column(i % 8)] = sums_[i / 8][i % 8];
  }

 private:
  static constexpr int kRows = Size / 16;
  static constexpr int kAcross = Size / 8;
  static GK_DEVICE int row(int i) { return static_cast<int>(threadIdx.x) / kAcross + 16 * i; }
  static GK_DEVICE int column(int j) { return static_cast<int>(threadIdx.x) % kAcross + kAcross * j; }

  f32 sums_[kRows][8] = {};
};

/// Likewise on tensor cores: a warp has 32 rows of half the columns.
template <int Size>
class MmaSums {
 public:
  template <class A, class B>
  GK_DEVICE void add(const A& a, const B& b) {
#pragma unroll
    for (int depth = 0; depth < A::kDepth; depth += 16) {
      u32 left[2][4];
#pragma unroll
      for (int i = 0; i < 2; ++i) a.read_square(left[i], row() + 16 * i, depth);
#pragma unroll
      for (int j = 0; j < kStrips; j += 2) {
        u32 right[4];
        b.read_square(right, column() + 8 * j, depth);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          mma_16x8x16<typename A::Element>(sums_[i / 2][j + i % 2], left[i / 2], right[i % 2],
                                           right[i % 2 + 2]);
        }
      }
    }
  }

  GK_DEVICE void write(f32* tile, int pitch) const {
    const int lane = static_cast<int>(threadIdx.x) % 32;
    tile += (row() + lane / 4) * pitch + column() + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < kStrips; ++j) {
        const f32* pair = sums_[i / 2][j] + i % 2 * 2;
        store(tile + 8 * i * pitch + 8 * j, Vec<f32, 2>{{pair[0], pair[1]}});
      }
    }
  }

 private:
  static constexpr int kStrips = Size / 16;
  static GK_DEVICE int row() { return static_cast<int>(threadIdx.x) / 64 * 32; }
  static GK_DEVICE int column() { return static_cast<int>(threadIdx.x) / 32 % 2 * (Size / 2); }

  f32 sums_[2][kStrips][4] = {};
};

/// A and B are Panels. SpatialRank is 0 for a plain product. Async says that the device has copy_async.
template <class A, class B, class Sums, int SpatialRank, bool Async, class Epilogue>
class TiledKernel {
 public:
  GK_DEVICE TiledKernel(const PortableParams& params, const typename Epilogue::Args& args)
      : p_(params), args_(args) {
    const int strip = divide(static_cast<int>(blockIdx.x), p_.tiles_across);
    const int batch = divide(strip, p_.tiles_down);
    column_ = (static_cast<int>(blockIdx.x) - strip * size(p_.tiles_across)) * kPartColumns;
    row_ = (strip - batch * size(p_.tiles_down)) * kSize;
    outer_ = divide(batch, p_.inner);
    inner_ = batch - outer_ * size(p_.inner);
  }

  GK_DEVICE void run() const {
    if constexpr (SpatialRank > 0) find_corners();
    wait_for_inputs();
    release_dependents();
    Sums sums;
    multiply(sums);
    __syncthreads();
    sums.write(tile(), kPitch);
    __syncthreads();
    if (gridDim.y == 1 || add_partial_sums()) finish();
  }

 private:
  using T = typename A::Element;
  static constexpr int kSize = A::kSize;
  static constexpr int kThreads = 2 * kSize;
  static constexpr int kPartColumns = kSize / Epilogue::kParts;
  static constexpr int kPitch = kSize + kTiledPaddingBytes / sizeof(f32);

  // Shared memory holds the stages and then the corners; in the end, only the tile.
  static GK_DEVICE T* panel(int index) { return reinterpret_cast<T*>(shared_memory() + index * A::kBytes); }
  static GK_DEVICE WindowCorner* corners() {
    return reinterpret_cast<WindowCorner*>(panel(2 * kTiledStages));
  }
  static GK_DEVICE f32* tile() { return reinterpret_cast<f32*>(shared_memory()); }

  GK_DEVICE const T* start(const StridedMatrices& matrices) const {
    return static_cast<const T*>(matrices.data) + outer_ * matrices.batch_strides[0] +
           inner_ * matrices.batch_strides[1];
  }

  GK_DEVICE void find_corners() const {
    if (threadIdx.x < kSize) {
      WindowCorner corner = {};
      int rest = row_ + static_cast<int>(threadIdx.x);
#pragma unroll
      for (int i = 0; i < SpatialRank; ++i) {
        const WindowAxis& axis = p_.axes[i];
        const int above = divide(rest, axis.out);
        corner.at[i] = (rest - above * size(axis.out)) * axis.stride - axis.before;
        corner.offset += corner.at[i] * axis.element_stride;
        rest = above;
      }
      corner.offset += rest * p_.a.stride;
      corners()[threadIdx.x] = corner;
    }
    __syncthreads();
  }

  GK_DEVICE const T* window_element(const WindowCorner& corner, int depth) const {
    int rest = divide(depth, p_.channels);
    i64 offset = depth - rest * size(p_.channels);
    bool inside = true;
#pragma unroll
    for (int i = 0; i < SpatialRank; ++i) {
      const WindowAxis& axis = p_.axes[i];
      const int above = divide(rest, axis.taps);
      const int step = (rest - above * size(axis.taps)) * axis.dilation;
      inside &= static_cast<u32>(corner.at[i] + step) < static_cast<u32>(axis.extent);
      offset += step * axis.element_stride;
      rest = above;
    }
    return inside ? start(p_.a) + (corner.offset + offset) : nullptr;
  }

  template <class Layout>
  GK_DEVICE const T* element(const StridedMatrices& matrices, int row, int depth) const {
    return start(matrices) +
           (Layout::kDepthIsContiguous ? row * matrices.stride + depth : depth * matrices.stride + row);
  }

  GK_DEVICE void copy_block(int stage, int first_depth) const {
    A{panel(2 * stage)}.template fill<Async>(p_.a.data, [&](int row, int depth) -> const T* {
      depth += first_depth;
      if (row_ + row >= p_.m || depth >= p_.k) return nullptr;
      if constexpr (SpatialRank > 0) {
        return window_element(corners()[row], depth);
      } else {
        return element<A>(p_.a, row_ + row, depth);
      }
    });
    B{panel(2 * stage + 1)}.template fill<Async>(p_.b.data, [&](int row, int depth) -> const T* {
      depth += first_depth;
      const int column = column_ + row % kPartColumns;
      if (column >= p_.n || depth >= p_.k) return nullptr;
      return element<B>(p_.b, row / kPartColumns * p_.n + column, depth);
    });
  }

  /// Each turn starts copying one block and multiplies the one from kTiledStages - 1 turns before.
  GK_DEVICE void multiply(Sums& sums) const {
    const int first = static_cast<int>(blockIdx.y) * p_.blocks_per_split;
    const int count = lesser(p_.blocks_per_split, (p_.k + A::kDepth - 1) / A::kDepth - first);
#pragma unroll 1
    for (int turn = 0; turn < count + kTiledStages - 1; ++turn) {
      if constexpr (Async) wait_for_copies<kTiledStages - 2>();
      __syncthreads();
      if (turn < count) copy_block(turn % kTiledStages, (first + turn) * A::kDepth);
      if constexpr (Async) commit_copies();
      const int stage = (turn + 1) % kTiledStages;
      if (turn >= kTiledStages - 1) sums.add(A{panel(2 * stage)}, B{panel(2 * stage + 1)});
    }
  }

  /// The last block of a split tile to arrive adds up all their sums, in a fixed order, and returns true.
  GK_DEVICE bool add_partial_sums() const {
    constexpr int kArea = kSize * kSize;
    const int count = lesser(kSize, p_.m - row_) * kSize;
    f32* all = p_.partial_sums + static_cast<i64>(blockIdx.x) * gridDim.y * kArea;
    const auto in_tile = [](int i) { return tile() + i / kSize * kPitch + i % kSize; };
    for (int i = 4 * static_cast<int>(threadIdx.x); i < count; i += 4 * kThreads) {
      store(all + blockIdx.y * kArea + i, load<4>(in_tile(i)));
    }
    if (!is_last_block(p_.counters + blockIdx.x, gridDim.y)) return false;
    for (int i = 4 * static_cast<int>(threadIdx.x); i < count; i += 4 * kThreads) {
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

  GK_DEVICE void finish() const {
    constexpr int kWidth = Epilogue::kWidth;
    constexpr int kAcross = kPartColumns / kWidth;
    const int across = static_cast<int>(threadIdx.x) % kAcross * kWidth;
    if (column_ + across >= p_.n) return;
    const int column = column_ + across + (Epilogue::kRank == 2 ? inner_ * p_.n : 0);
    const auto columns = Epilogue::load_columns(args_, column);
    const int rows = lesser(kSize, p_.m - row_);
#pragma unroll 1
    for (int row = static_cast<int>(threadIdx.x) / kAcross; row < rows; row += kThreads / kAcross) {
      f32 values[Epilogue::kParts][kWidth];
#pragma unroll
      for (int part = 0; part < Epilogue::kParts; ++part) {
        const auto run = load<kWidth>(tile() + row * kPitch + part * kPartColumns + across);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) values[part][i] = run[i];
      }
      const auto at = epilogue_position<Epilogue>(outer_, inner_, row_ + row, column);
      Epilogue::apply(args_, at.lanes, columns, Epilogue::load(args_, at.lanes), values);
    }
  }

  const PortableParams& p_;
  const typename Epilogue::Args& args_;
  int outer_;
  int inner_;
  int row_;
  int column_;
};

}  // namespace gk::gpu::device
