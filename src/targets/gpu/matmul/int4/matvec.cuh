// Products of a few rows with 4-bit weights, at the speed of memory. A block holds all of A. Its warps share
// the records of each of its pairs, and each streams its own through a ring, with no barrier until the end.
#pragma once

#include "targets/gpu/loops/teams.cuh"
#include "targets/gpu/matmul/int4/sums.cuh"

namespace gk::gpu::device {

/// Weights is a Record. The epilogue's width is 1. The block is also a Crew, as in loops/prologue.h.
template <class Weights, class Sums, int Warps, int Stages, class Epilogue>
class Int4Matvec {
 public:
  GK_DEVICE explicit Int4Matvec(const Int4Params& params)
      : p_(params),
        first_pair_(static_cast<int>(blockIdx.x) * p_.pairs_per_block),
        pairs_(lesser(p_.pairs_per_block, p_.pairs - first_pair_)),
        a_{shared_memory() + kInt4CrewBytes + Warps * Stages * Weights::kBytes,
           static_cast<int>(p_.records * kRecordDepth * sizeof(T)) + kInt4PaddingBytes, p_.m},
        source_(params),
        end_(Weights::place_of(p_, first_pair_ + pairs_)),
        next_{warp_in_block() < p_.records ? Weights::place_of(p_, first_pair_) : end_, warp_in_block()} {
    if (!p_.b_is_constant) wait_for_inputs();
#pragma unroll 1
    for (int stage = 0; stage < Stages; ++stage) copy_next(stage);
    // The weights that pad the last record are 0, which would not undo a NaN.
    for (int depth = p_.k + static_cast<int>(threadIdx.x); depth < p_.records * kRecordDepth;
         depth += kThreads) {
      for (int row = 0; row < p_.m; ++row) *a_.at(row, depth) = T{};
    }
  }

  GK_DEVICE void run(const typename Epilogue::Args& args) {
    wait();
    for (int row = 0; row < p_.m; ++row) load_row(row);
    multiply_and_finish(args);
  }

  template <class Prologue>
  GK_DEVICE void run(const typename Epilogue::Args& args, const typename Prologue::Args& prologue) {
#pragma unroll 1
    for (int row = 0; row < p_.m; ++row) Prologue::run(prologue, *this, row);
    multiply_and_finish(args);
  }

  static GK_DEVICE u32 member() { return threadIdx.x; }
  static GK_DEVICE bool writes() { return blockIdx.x == 0; }

  GK_DEVICE void wait() const {
    wait_for_inputs();
    if (next_.pair >= end_) release_dependents();
  }

  template <class Total, class Merge>
  static GK_DEVICE void reduce(Vec<Total, 1>& total, Merge merge) {
    reduce_row(total, kThreads, merge);
  }

  GK_DEVICE void keep(int row, int chunk, const Vec<typename Weights::Element, 8>& values) const {
    store(a_.at(row, 8 * chunk), values);
  }

 private:
  using T = typename Weights::Element;
  static constexpr int kThreads = Warps * kWarpSize;
  static constexpr int kParts = Epilogue::kParts;
  static constexpr int kPartColumns = kPairColumns / kParts;

  /// The rows that A lacks repeat its last.
  struct Rows {
    u8* data;
    int pitch;
    int rows;

    GK_DEVICE T* at(int row, int depth) const {
      return reinterpret_cast<T*>(data + lesser(row, rows - 1) * pitch) + depth;
    }
  };

  /// Counts through a warp's records.
  struct Cursor {
    u32 pair;  ///< The place of its first record.
    int record;

    GK_DEVICE void advance(const Int4Params& p) {
      record += Warps;
      if (record < p.records) return;
      record = warp_in_block();
      pair += Weights::place_of(p, 1);
    }
  };

  /// One result, with what its epilogue loads.
  struct Item {
    int row;
    int column;  ///< In the block.
    typename Epilogue::Columns columns;
    typename Epilogue::Loaded loaded;
  };

  static GK_DEVICE Weights weights(int stage) {
    return {shared_memory() + kInt4CrewBytes + (warp_in_block() * Stages + stage) * Weights::kBytes};
  }

  /// A pair's sums from one warp.
  GK_DEVICE f32* partial_sums(int pair, int row, int warp) const {
    return reinterpret_cast<f32*>(a_.data + p_.m * a_.pitch) +
           ((pair * p_.m + row) * Warps + warp) * kPairColumns;
  }

  GK_DEVICE void copy_next(int stage) {
    if (next_.pair < end_) {
      source_.start_copy(weights(stage), next_.pair + next_.record);
      next_.advance(p_);
    }
    commit_copies();
  }

  GK_DEVICE void load_row(int row) const {
    constexpr int kWidth = 16 / sizeof(T);
    constexpr int kInFlight = 48 / Warps;
    const T* from = static_cast<const T*>(p_.a) + row * p_.a_stride;
#pragma unroll 1
    for (int first = static_cast<int>(threadIdx.x) * kWidth; first < p_.k;
         first += kInFlight * kThreads * kWidth) {
      Vec<u32, 4> pieces[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int depth = first + i * kThreads * kWidth;
        if (depth < p_.k) pieces[i] = load<4>(reinterpret_cast<const u32*>(from + depth));
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int depth = first + i * kThreads * kWidth;
        if (depth < p_.k) store(reinterpret_cast<u32*>(a_.at(row, depth)), pieces[i]);
      }
    }
  }

  GK_DEVICE void multiply() {
    int stage = 0;
#pragma unroll 1
    for (int pair = 0; pair < pairs_; ++pair) {
      Sums sums;
#pragma unroll 1
      for (int record = warp_in_block(); record < p_.records; record += Warps) {
        wait_for_copies<Stages - 1>();
        __syncwarp();
        sums.add(weights(stage), Rows{a_.data + record * kRecordDepth * sizeof(T), a_.pitch, a_.rows});
        __syncwarp();
        copy_next(stage);
        // Only now, so that the next kernel's first weights arrive while nothing else can be read.
        if (next_.pair >= end_) release_dependents();
        stage = stage + 1 == Stages ? 0 : stage + 1;
      }
      sums.each([&](int strip, int column, int row, f32 sum) {
        if (row < p_.m) partial_sums(pair, row, warp_in_block())[strip * kStripColumns + column] = sum;
      });
    }
  }

  GK_DEVICE void multiply_and_finish(const typename Epilogue::Args& args) {
    const int first_column = first_pair_ * kPartColumns;
    const int columns = lesser(pairs_ * kPartColumns, p_.n - first_column);
    const auto position = [&](const Item& item) {
      return epilogue_position<Epilogue>(0, 0, item.row, first_column + item.column);
    };
    const auto fetch = [&](int number) {
      Item item{number / columns, number % columns};
      if (item.row >= p_.m) return item;
      item.columns = Epilogue::load_columns(args, first_column + item.column);
      item.loaded = Epilogue::load(args, position(item).lanes);
      return item;
    };
    int number = static_cast<int>(threadIdx.x);
    Item item = fetch(number);
    __syncthreads();
    multiply();
    __syncthreads();
#pragma unroll 1
    for (; item.row < p_.m; item = fetch(number += kThreads)) {
      const f32* sums = partial_sums(item.column / kPartColumns, item.row, 0) + item.column % kPartColumns;
      f32 values[kParts][1] = {};
#pragma unroll
      for (int i = 0; i < Warps * kParts; ++i) values[i % kParts][0] += sums[i * kPartColumns];
      Epilogue::apply(args, position(item).lanes, item.columns, item.loaded, values);
    }
  }

  const Int4Params& p_;
  const int first_pair_;
  const int pairs_;
  const Rows a_;
  const typename Weights::Source source_;
  const u32 end_;  ///< The place of the next block's first pair.
  Cursor next_;    ///< The first record that is not yet on its way.
};

}  // namespace gk::gpu::device
