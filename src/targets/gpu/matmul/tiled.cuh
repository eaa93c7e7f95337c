// Matrix products and convolutions of any layout, on any GPU. A block computes a tile, and passes it through
// shared memory to the epilogue.
#pragma once

#include "targets/gpu/device/tile_copy.cuh"
#include "targets/gpu/matmul/position.cuh"
#include "targets/gpu/matmul/split_sums.cuh"
#include "targets/gpu/matmul/tiled_sums.cuh"

namespace gk::gpu::device {

/// How a block works. With Async, it has copy_async. The tile reaches the epilogue in Slabs of rows.
template <int Threads, int Stages, bool Async, int Slabs, int SharedBytes, bool MaySplit>
struct Tiling {
  static constexpr int kThreads = Threads;
  static constexpr int kStages = Stages;
  static constexpr bool kAsync = Async;
  static constexpr int kSlabs = Slabs;
  static constexpr int kSharedBytes = SharedBytes;
  static constexpr bool kMaySplit = MaySplit;
};

struct Spot {
  int row;
  int depth;
};

/// Fills a Panel.
template <class Layout, class Plan>
class PanelCopy {
 public:
  /// `source(own, later)` gives the Origin of the piece at the sum of two Spots, as in TileCopy.
  template <class Source>
  GK_DEVICE void start(const Layout& panel, Source source, int part, int parts) {
    copy_.start(
        [&](int line, int later, int piece) {
          return Layout::kDepthIsContiguous ? source(Spot{line, piece * kWidth}, Spot{later, 0})
                                            : source(Spot{piece * kWidth, line}, Spot{0, later});
        },
        place_in(panel), part, parts);
  }
  GK_DEVICE void finish(const Layout& panel) const { copy_.finish(place_in(panel)); }
  static GK_DEVICE constexpr bool holds() { return decltype(copy_)::holds(); }

 private:
  static constexpr int kWidth = Layout::kWidth;
  static GK_DEVICE auto place_in(const Layout& panel) {
    return [panel](int line, int later, int piece) {
      return panel.in_line(line, piece * kWidth) + later * Layout::kPitch;
    };
  }

  TileCopy<typename Layout::Element, kWidth, Layout::kLines, Layout::kLine / kWidth, Plan::kThreads,
           Plan::kAsync>
      copy_;
};

/// A and B are Panels, and Plan is a Tiling. SpatialRank is 0 for a plain product.
template <class A, class B, template <class, class, int> class SumsOf, class Plan, int SpatialRank,
          class Epilogue>
class TiledKernel {
 public:
  GK_DEVICE TiledKernel(const PortableParams& params, const typename Epilogue::Args& args)
      : p_(params), args_(args) {
    const int strip = divide(static_cast<int>(blockIdx.x), p_.tiles_across);
    const int batch = divide(strip, p_.tiles_down);
    column_ = (static_cast<int>(blockIdx.x) - strip * size(p_.tiles_across)) * kPartColumns;
    row_ = (strip - batch * size(p_.tiles_down)) * kRows;
    outer_ = divide(batch, p_.inner);
    inner_ = batch - outer_ * size(p_.inner);
  }

  GK_DEVICE void run() const {
    if constexpr (SpatialRank > 0) find_corners();
    wait_for_inputs();
    release_dependents();
    Sums sums;
    add_products(sums);
#pragma unroll 1
    for (int slab = 0; slab < Plan::kSlabs; ++slab) {
      __syncthreads();
      sums.template write<Plan::kSlabs>(Plan::kSlabs > 1 ? slab : 0,
                                        [](int row, int column) { return in_tile(row, column); });
      __syncthreads();
      if constexpr (Plan::kMaySplit) {
        if (gridDim.y > 1 && !add_partial_sums()) return;
      }
      finish(row_ + slab * kSlabRows);
    }
  }

 private:
  using T = typename A::Element;
  static constexpr int kThreads = Plan::kThreads;
  using Sums = SumsOf<A, B, kThreads>;
  static constexpr int kRows = A::kRows;
  static constexpr int kColumns = B::kRows;
  static constexpr int kSlabRows = kRows / Plan::kSlabs;
  static constexpr int kPartColumns = kColumns / Epilogue::kParts;
  static constexpr int kPitch = kColumns + (kRun < 4 ? kTilePaddingBytes : 16) / sizeof(f32);
  static constexpr int kStageBytes = A::kBytes + B::kBytes;
  static_assert(Plan::kStages * kStageBytes + (SpatialRank > 0 ? kRows * sizeof(WindowCorner) : 0) <=
                Plan::kSharedBytes);
  static_assert(kSlabRows * kPitch * sizeof(f32) <= Plan::kSharedBytes &&
                (!Plan::kMaySplit || Plan::kSlabs == 1));

  // Shared memory holds the stages and then the corners; in the end, only a slab of the tile.
  static GK_DEVICE u8* shared(int stage) {
    return fixed_shared_memory<Plan::kSharedBytes>() + stage * kStageBytes;
  }
  static GK_DEVICE A panel_a(int stage) { return {reinterpret_cast<T*>(shared(stage))}; }
  static GK_DEVICE B panel_b(int stage) { return {reinterpret_cast<T*>(shared(stage) + A::kBytes)}; }
  static GK_DEVICE WindowCorner* corners() { return reinterpret_cast<WindowCorner*>(shared(Plan::kStages)); }

  /// Every other 32 columns swap their fours, so that threads that each read eight miss each other's banks.
  static GK_DEVICE f32* in_tile(int row, int column) {
    return reinterpret_cast<f32*>(shared(0)) + row * kPitch + (column ^ (column >> 3 & 4));
  }

  GK_DEVICE const T* start(const StridedMatrices& matrices) const {
    return static_cast<const T*>(matrices.data) + outer_ * matrices.batch_strides[0] +
           inner_ * matrices.batch_strides[1];
  }

  GK_DEVICE void find_corners() const {
    for (int row = static_cast<int>(threadIdx.x); row < kRows; row += kThreads) {
      WindowCorner corner = {};
      int rest = row_ + row;
#pragma unroll
      for (int i = 0; i < SpatialRank; ++i) {
        const WindowAxis& axis = p_.axes[i];
        const int above = divide(rest, axis.out);
        corner.at[i] = (rest - above * size(axis.out)) * axis.stride - axis.before;
        corner.offset += corner.at[i] * axis.element_stride;
        rest = above;
      }
      corner.offset += rest * p_.a.stride;
      // A row past the last gets a window that lies outside the image.
      if (row_ + row >= p_.m) corner.at[0] = p_.axes[0].extent;
      corners()[row] = corner;
    }
    __syncthreads();
  }

  GK_DEVICE Origin<T> window_element(const WindowCorner corner, int depth, bool inside) const {
    int rest = divide(depth, p_.channels);
    i64 offset = depth - rest * size(p_.channels);
#pragma unroll
    for (int i = 0; i < SpatialRank; ++i) {
      const WindowAxis& axis = p_.axes[i];
      const int above = divide(rest, axis.taps);
      const int step = (rest - above * size(axis.taps)) * axis.dilation;
      inside &= static_cast<u32>(corner.at[i] + step) < static_cast<u32>(axis.extent);
      offset += step * axis.element_stride;
      rest = above;
    }
    return {advanced(start(p_.a) + offset, 1, corner.offset), inside};
  }

  /// There is nothing from row `rows` and depth `end` on.
  template <class Layout>
  GK_DEVICE Origin<T> element(const StridedMatrices& matrices, Spot own, Spot later, int rows,
                              int end) const {
    const T* first = start(matrices) + (Layout::kDepthIsContiguous ? own.row * matrices.stride + own.depth
                                                                   : own.row + own.depth * matrices.stride);
    return {advanced(first, later.row + later.depth, matrices.stride),
            later.row < (own.depth + later.depth < end ? rows - own.row : 0)};
  }

  struct Copies {
    PanelCopy<A, Plan> a;
    PanelCopy<B, Plan> b;
  };

  /// From depth `end` on, it gives zeros.
  GK_DEVICE void start_block(Copies& copies, int stage, int first_depth, int end, int part = 0,
                             int parts = 1) const {
    copies.a.start(
        panel_a(stage),
        [&](Spot own, Spot later) {
          own.depth += first_depth;
          if constexpr (SpatialRank > 0) {
            const int depth = own.depth + later.depth;
            return window_element(corners()[own.row + later.row], depth, depth < end);
          } else {
            return element<A>(p_.a, {row_ + own.row, own.depth}, later, p_.m, end);
          }
        },
        part, parts);
    copies.b.start(
        panel_b(stage),
        [&](Spot own, Spot later) {
          // The parts' columns are side by side in the tile, but n apart in the operand.
          const auto spread = [&](u32 row) -> int { return row / kPartColumns * p_.n + row % kPartColumns; };
          const int rows = ((own.row + later.row) / kPartColumns + 1) * p_.n;
          if constexpr (Epilogue::kParts == 1) {
            return element<B>(p_.b, {column_ + own.row, first_depth + own.depth}, later, p_.n, end);
          } else {
            return element<B>(p_.b, {column_ + spread(own.row), first_depth + own.depth},
                              {spread(later.row), later.depth}, rows, end);
          }
        },
        parts - 1 - part, parts);
    if (part == parts - 1) close_copies<Plan::kAsync>();
  }

  static GK_DEVICE void finish_block(const Copies& copies, int stage) {
    copies.a.finish(panel_a(stage));
    copies.b.finish(panel_b(stage));
  }

  GK_DEVICE void add_products(Sums& sums) const {
    const int first = static_cast<int>(blockIdx.y) * p_.blocks_per_split * A::kDepth;
    const int end = first + lesser(p_.blocks_per_split * A::kDepth, p_.k - first);
    if constexpr (Plan::kStages == 1) {
      add_through_one_stage(sums, first, end);
    } else if constexpr (Plan::kAsync && Sums::kSteps > 1) {
      add_in_steps(sums, first, end);
    } else {
      add_through_stages(sums, first, end);
    }
  }

  /// Each turn multiplies one block, while the next one waits in registers if they can hold it.
  GK_DEVICE void add_through_one_stage(Sums& sums, int first, int end) const {
    constexpr bool kHolds = PanelCopy<A, Plan>::holds() && PanelCopy<B, Plan>::holds();
    Copies copies;
    if constexpr (kHolds) start_block(copies, 0, first, end);
#pragma unroll 1
    for (int depth = first; depth < end; depth += A::kDepth) {
      if constexpr (!kHolds) start_block(copies, 0, depth, end);
      finish_block(copies, 0);
      await_copies<Plan::kAsync, 0>();
      if constexpr (kHolds) start_block(copies, 0, depth + A::kDepth, end);
      sums.add(panel_a(0), panel_b(0));
      __syncthreads();
    }
  }

  /// Each turn multiplies one block, and meanwhile copies a later one into the stage of the turn before.
  GK_DEVICE void add_through_stages(Sums& sums, int first, int end) const {
    constexpr int kAhead = Plan::kStages - 1;
    Copies copies;
#pragma unroll 1
    for (int stage = 0; stage < kAhead; ++stage) {
      start_block(copies, stage, first + stage * A::kDepth, end);
      finish_block(copies, stage);
    }
    int stage = 0;
    int free_stage = kAhead;
#pragma unroll 1
    for (int depth = first; depth < end; depth += A::kDepth) {
      await_copies<Plan::kAsync, kAhead - 1>();
      start_block(copies, free_stage, depth + kAhead * A::kDepth, end);
      sums.add(panel_a(stage), panel_b(stage));
      finish_block(copies, free_stage);
      free_stage = stage;
      stage = stage == kAhead ? 0 : stage + 1;
    }
    if constexpr (Plan::kAsync) await_copies<true, 0>();
  }

  /// Likewise, but the matrix cores never wait: each step reads the operands of the next, even across the
  /// barrier between turns, and starts only a part of the copies.
  GK_DEVICE void add_in_steps(Sums& sums, int first, int end) const {
    constexpr int kAhead = Plan::kStages - 1;
    constexpr int kSteps = Sums::kSteps;
    static_assert(kSteps % 2 == 0);
    Copies copies;
#pragma unroll 1
    for (int stage = 0; stage < kAhead; ++stage) start_block(copies, stage, first + stage * A::kDepth, end);
    await_copies<true, kAhead - 1>();
    typename Sums::Operands operands[2];
    Sums::read(operands[0], panel_a(0), panel_b(0), 0);
    int stage = 0;
    int free_stage = kAhead;
#pragma unroll 1
    for (int depth = first; depth < end; depth += A::kDepth) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (step == kSteps - 1) {
          await_copies<true, kAhead - 1>();
          free_stage = stage;
          stage = stage == kAhead ? 0 : stage + 1;
        }
        Sums::read(operands[(step + 1) % 2], panel_a(stage), panel_b(stage), (step + 1) % kSteps);
        if (step < kSteps - 1)
          start_block(copies, free_stage, depth + kAhead * A::kDepth, end, step, kSteps - 1);
        sums.add(operands[step % 2]);
      }
    }
    await_copies<true, 0>();
  }

  GK_DEVICE bool add_partial_sums() const {
    return add_split_sums<kRows, kColumns, kThreads>(
        lesser(kRows, p_.m - row_), p_.partial_sums, p_.counters,
        [](int row, int column) { return in_tile(row, column); });
  }

  GK_DEVICE void finish(int first_row) const {
    constexpr int kWidth = Epilogue::kWidth;
    constexpr int kPiece = lesser(kWidth, 4);
    constexpr int kAcross = kPartColumns / kWidth;
    const int across = static_cast<int>(threadIdx.x) % kAcross * kWidth;
    if (column_ + across >= p_.n) return;
    const int column = column_ + across + (Epilogue::kRank == 2 ? inner_ * p_.n : 0);
    const auto columns = Epilogue::load_columns(args_, column);
    const int rows = lesser(kSlabRows, p_.m - first_row);
#pragma unroll 1
    for (int row = static_cast<int>(threadIdx.x) / kAcross; row < rows; row += kThreads / kAcross) {
      f32 values[Epilogue::kParts][kWidth];
#pragma unroll
      for (int part = 0; part < Epilogue::kParts; ++part) {
#pragma unroll
        for (int first = 0; first < kWidth; first += kPiece) {
          const auto piece = load<kPiece>(in_tile(row, part * kPartColumns + across + first));
#pragma unroll
          for (int i = 0; i < kPiece; ++i) values[part][first + i] = piece[i];
        }
      }
      const auto at = epilogue_position<Epilogue>(outer_, inner_, first_row + row, column);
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
