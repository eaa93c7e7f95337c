// Softmax over tiles of scores that a warp holds for 16 rows, in the layout of fragments.cuh.
#pragma once

#include "targets/gpu/attention/problem.cuh"
#include "targets/gpu/device/fragments.cuh"
#include "targets/gpu/device/functions.cuh"

namespace gk::gpu::device::attention {

/// The columns of a tile of which each lane holds this many elements.
template <int kCount>
constexpr int kTileColumns = kCount / kLaneSums * 16;

/// a * b, which the compiler cannot fuse with a later sum.
GK_DEVICE f32 rounded_product(f32 a, f32 b) { return fmaf(a, b, 0.0F); }

/// Applies the soft cap, if there is one. Returns what the scores must still be multiplied by.
template <class T, class Scores, int kCount>
GK_DEVICE f32 cap_scores(f32 (&scores)[kCount], const Problem& problem) {
  if constexpr (Scores::kCapped) {
#pragma unroll
    for (f32& score : scores) score = squashed<T>(problem, score);
  }
  return Scores::kCapped ? problem.softcap : problem.scale;
}

template <int kCount>
GK_DEVICE void hide_early_keys(f32 (&scores)[kCount], const Problem& problem, int first_query,
                               int first_key) {
  if (first_key >= first_visible_key(problem, first_query + 15)) return;
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const int start =
        first_visible_key(problem, first_query + fragment_row(r)) - first_key - fragment_column(0);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (row_number(i) == r && column_offset(i) < start) scores[i] = -infinity();
    }
  }
}

/// Hides the keys of a tile that lie past the end, or outside the window of a row.
template <class Scores, int kCount>
GK_DEVICE void hide_keys(f32 (&scores)[kCount], const Problem& problem, int first_query, int first_key) {
  if constexpr (Scores::kWindowed) hide_early_keys(scores, problem, first_query, first_key);
  if (first_key + kTileColumns<kCount> <= visible_keys(problem, first_query)) return;
#pragma unroll
  for (int r = 0; r < kLaneRows; ++r) {
    const int end = visible_keys(problem, first_query + fragment_row(r)) - first_key - fragment_column(0);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (row_number(i) == r && column_offset(i) >= end) scores[i] = -infinity();
    }
  }
}

/// A tile of the bias, read ahead of the scores that it is for.
template <class Bias, int kCount>
class BiasTile {
 public:
  /// From the matrix of one head in global memory.
  GK_DEVICE void read(const Problem& problem, const Bias* bias, int first_query, int first_key) {
    const Bias* rows[kLaneRows];
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const int query = lesser(first_query + fragment_row(r), problem.queries - 1);
      rows[r] = bias + query * problem.bias.row + first_key + fragment_column(0);
    }
    if (problem.bias_is_paired && first_key + kTileColumns<kCount> <= problem.keys) {
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i)
        pairs_[i] = load_first<2, 2, false>(rows[row_number(2 * i)] + column_offset(2 * i), 2);
    } else {
      const int last = problem.keys - 1 - first_key - fragment_column(0);
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) {
        const Bias* row = rows[row_number(2 * i)];
        const int column = column_offset(2 * i);
        const Vec<Bias, 2> pair = {{row[lesser(column, last)], row[lesser(column + 1, last)]}};
        pairs_[i] = bit_cast<Packed<Bias, 2>>(pair);
      }
    }
  }

  GK_DEVICE void scale_and_add_to(f32 (&scores)[kCount], f32 scale) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) scores[i] = fmaf(scores[i], scale, widen(pairs_[i / 2][i % 2]));
  }

 private:
  Packed<Bias, 2> pairs_[kCount / 2];
};

/// The weights exp(score - pivot) and their sums, for a lane's rows.
///
/// Any pivot gives the same softmax, as long as no weight overflows and the largest does not vanish. So the
/// pivot is the largest score of the first tile, and moves only when a later tile's weights come out too
/// large for half precision. Most tiles then need no maximum, no shuffle and no rescaling of the result.
class RunningSoftmax {
 public:
  /// Takes a tile whose true scores are `factor` * `scores`, for a positive factor. Calls
  /// `emit(i, first, second)` with the weights of elements 2 i and 2 i + 1, maybe twice: the last call
  /// counts. `result` holds the weighted values so far, and is rescaled if the pivot moves.
  template <int kCount, int kResults, class Emit>
  GK_DEVICE void step(f32 (&scores)[kCount], f32 factor, f32 (&result)[kResults], Emit emit) {
    bool move = must_move_;
    f32 tile_sum[kLaneRows];
#pragma unroll 1
    while (true) {
      if (move) move_pivot(scores, factor, result);
      const f32 slope = factor * kLog2E;
#pragma unroll
      for (int i = 0; i < kCount / 2; ++i) {
        const int r = row_number(2 * i);
        const f32 first = approximate_exp2(fmaf(scores[2 * i], slope, offset_[r]));
        const f32 second = approximate_exp2(fmaf(scores[2 * i + 1], slope, offset_[r]));
        tile_sum[r] = column_offset(2 * i) == 0 ? first + second : tile_sum[r] + (first + second);
        emit(i, first, second);
      }
      if (move || !any_in_warp(fmaxf(tile_sum[0], tile_sum[kLaneRows - 1]) > kLargestWeight)) break;
      move = true;
    }
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) sum_[r] += tile_sum[r];
  }

  /// What the result of row `r` must be multiplied by. The whole warp calls this.
  GK_DEVICE f32 normaliser(const Problem& problem, int r) const {
    return normaliser_of(problem, merge_row(sum_[r], [](f32 a, f32 b) { return a + b; }));
  }

 private:
  static constexpr f32 kLargestWeight = 32768.0F;
  /// Up to here, rounding pivot * log2(e) changes a weight by less than half precision can show.
  static constexpr f32 kLargestFoldedPivot = 512.0F;

  template <int kCount, int kResults>
  GK_DEVICE void move_pivot(f32 (&scores)[kCount], f32& factor, f32 (&result)[kResults]) {
    f32 shrink[kLaneRows];
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      f32 largest[2] = {scores[kRun * r], scores[kRun * r + 1]};
#pragma unroll
      for (int i = kRun * r + 2; i < kCount; ++i) {
        if (row_number(i) == r) largest[i % 2] = fmaxf(largest[i % 2], scores[i]);
      }
      const f32 top = merge_row(fmaxf(largest[0], largest[1]), [](f32 a, f32 b) { return fmaxf(a, b); });
      const f32 pivot = fmaxf(pivot_[r], rounded_product(top, factor));
      shrink[r] = weight_of(pivot_[r], pivot);
      sum_[r] *= shrink[r];
      pivot_[r] = pivot;
      offset_[r] = -pivot * kLog2E;
    }
    if (has_result_) {
#pragma unroll
      for (int i = 0; i < kResults; ++i) result[i] *= shrink[row_number(i)];
    }
    has_result_ = true;

    // A huge pivot, such as a mask of the lowest float, is subtracted before log2(e) comes in, on every tile.
    must_move_ = any_in_warp(fmaxf(fabsf(pivot_[0]), fabsf(pivot_[kLaneRows - 1])) > kLargestFoldedPivot);
    if (must_move_) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const f32 pivot = pivot_[row_number(i)];
        scores[i] = rounded_product(scores[i], factor) - (pivot == -infinity() ? 0.0F : pivot);
      }
      factor = 1.0F;
      offset_[0] = offset_[1] = 0.0F;
    }
  }

  // For as many rows as a lane has on any device.
  f32 pivot_[2] = {-infinity(), -infinity()};
  f32 offset_[2] = {0.0F, 0.0F};  ///< Added to score * log2(e).
  f32 sum_[2] = {0.0F, 0.0F};     ///< Of this lane's columns.
  bool must_move_ = true;
  bool has_result_ = false;
};

}  // namespace gk::gpu::device::attention
