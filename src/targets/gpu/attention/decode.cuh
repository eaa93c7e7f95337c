// Attention for a few queries over many keys, which is bound by reading them.
//
// A block takes a few rows (queries of the heads that share a key head) over one split of the keys. In it,
// each team of lanes runs a softmax of its own over every so-many'th key. The teams' results are merged, and
// then those of the splits, by whichever block ends last but always in one order.
#pragma once

#include "targets/gpu/attention/problem.cuh"
#include "targets/gpu/device/functions.cuh"

namespace gk::gpu::device::attention {

/// Each of a team's `kLanes` lanes holds 8 columns. The rows of all operands are whole, aligned such pieces.
/// A team has `kDepth` keys in flight.
template <class T, class Out, class Scores, int kThreads, int kLanes, int kRows, int kDepth>
class DecodeAttention {
 public:
  static GK_DEVICE constexpr int shared_bytes() { return sizeof(Partial) * kTeams * kRows; }

  static GK_DEVICE void run(const DecodeArgs& args) {
    const Problem& problem = args.problem;
    release_dependents();
    const Place place = place_of_block(args);
    prefetch(problem, place);
    wait_for_inputs();

    auto* teams = reinterpret_cast<Partial(*)[kRows]>(shared_memory());
    attend(args, place, teams[threadIdx.x / kLanes]);
    __syncthreads();

    const int split_count = static_cast<int>(args.splits.value);
    auto* splits = reinterpret_cast<Partial(*)[kRows]>(args.partials) + i64{place.set} * split_count;
    for_each_result(problem, place, [&](int row, int column) {
      const Merged merged = merge(teams, kTeams, row, column, [](const f32& x) { return x; });
      if (split_count == 1) {
        store_result(args, place, row, column, merged);
        return;
      }
      Partial& partial = splits[place.split][row];
      partial.values[column] = merged.value;
      if (column == 0) {
        partial.pivot = merged.pivot;
        partial.sum = merged.sum;
      }
    });
    if (split_count == 1 || !is_last_block(args.counters + place.set, split_count)) return;
    for_each_result(problem, place, [&](int row, int column) {
      store_result(args, place, row, column,
                   merge(splits, split_count, row, column, [](const f32& x) { return load_coherent(&x); }));
    });
  }

 private:
  static constexpr int kTeams = kThreads / kLanes;
  static constexpr int kColumns = 8 * kLanes;

  /// One row's softmax over some of the keys.
  struct alignas(16) Partial {
    f32 values[kColumns];
    f32 pivot;
    f32 sum;
  };

  struct Merged {
    f32 value;
    f32 pivot;
    f32 sum;
  };

  struct Place {
    int set;  ///< Shared by the blocks that differ only in their split.
    int split;
    int batch;
    int key_head;
    int first_row;
    int rows;
    int first_key;
    int end_key;
  };

  struct Row {
    int head;
    int query;
  };

  static GK_DEVICE Place place_of_block(const DecodeArgs& args) {
    const Problem& problem = args.problem;
    const auto [set, part] = split(static_cast<int>(blockIdx.x), args.splits);
    const auto [head_index, row_set] = split(set, args.row_sets);
    const auto [batch, key_head] = split(head_index, args.key_heads);
    Place place = {set, part, batch, key_head, row_set * kRows};
    place.rows = lesser(kRows, problem.queries * problem.heads_per_group - place.first_row);
    place.first_key = (Scores::kWindowed ? args.first_key : 0) + place.split * args.keys_per_split;
    place.end_key = lesser(problem.keys, place.first_key + args.keys_per_split);
    return place;
  }

  /// Rows past the block's last repeat it.
  static GK_DEVICE Row row_at(const DecodeArgs& args, const Place& place, int row) {
    const auto [head, query] = split(place.first_row + lesser(row, place.rows - 1), args.queries);
    return {place.key_head * args.problem.heads_per_group + head, query};
  }

  /// All but the newest keys are old, so they can be on their way while the kernel before this one ends.
  static GK_DEVICE void prefetch(const Problem& problem, const Place& place) {
    constexpr int kLine = 128 / sizeof(T);
    constexpr int kLines = (kColumns + kLine - 1) / kLine;
    const int keys = lesser(place.end_key - place.first_key, 2 * kTeams * kDepth);
    for (int i = static_cast<int>(threadIdx.x); i < keys * kLines; i += kThreads) {
      const int key = place.first_key + i / kLines;
      const int column = i % kLines * kLine;
      if (column < problem.key_width) {
        prefetch_to_l2(row_of<T>(problem.k, place.batch, place.key_head, key) + column);
      }
      if (column < problem.value_width) {
        prefetch_to_l2(row_of<T>(problem.v, place.batch, place.key_head, key) + column);
      }
    }
  }

  using Piece = Packed<T, 8>;

  static GK_DEVICE Piece load_piece(const T* address, bool inside) {
    Piece piece = {};
    if (inside) piece = load_first<8, 8, false>(address, 8);
    return piece;
  }

  static GK_DEVICE void attend(const DecodeArgs& args, const Place& place, Partial (&partials)[kRows]) {
    const Problem& problem = args.problem;
    const int team = static_cast<int>(threadIdx.x) / kLanes;
    const int column = static_cast<int>(threadIdx.x) % kLanes * 8;
    const T* keys = row_of<T>(problem.k, place.batch, place.key_head, 0) + column;
    const T* values = row_of<T>(problem.v, place.batch, place.key_head, 0) + column;
    RowState rows[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) rows[r].start(problem, place, row_at(args, place, r), column);

#pragma unroll 1
    for (int first = place.first_key; first < place.end_key; first += kTeams * kDepth) {
      Piece k[kDepth];
      Piece v[kDepth];
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        const int key = first + team + i * kTeams;
        k[i] = load_piece(keys + key * problem.k.row, key < place.end_key && column < problem.key_width);
        v[i] = load_piece(values + key * problem.v.row, key < place.end_key && column < problem.value_width);
      }
#pragma unroll
      for (RowState& row : rows) row.add(k, v, first + team, problem);
    }

#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      store(partials[r].values + column, rows[r].values);
      if (column == 0) {
        partials[r].pivot = rows[r].pivot;
        partials[r].sum = rows[r].sum;
      }
    }
  }

  /// A lane's share of one row's softmax over its team's keys.
  struct RowState {
    Piece query;
    const typename Scores::Bias* bias;
    const typename Scores::KeyBias* key_bias;
    int start_key;
    int end_key;
    Vec<f32, 8> values = {};
    f32 pivot = -infinity();
    f32 sum = 0;

    GK_DEVICE void start(const Problem& problem, const Place& place, Row row, int column) {
      query = load_piece(row_of<T>(problem.q, place.batch, row.head, row.query) + column,
                         column < problem.key_width);
      bias = bias_row<typename Scores::Bias>(problem, place.batch, row.head, row.query);
      key_bias = row_of<typename Scores::KeyBias>(problem.key_bias, place.batch, row.head, 0);
      start_key = first_visible_key(problem, row.query);
      end_key = lesser(place.end_key, visible_keys(problem, row.query));
    }

    GK_DEVICE void add(const Piece (&k)[kDepth], const Piece (&v)[kDepth], int first_key,
                       const Problem& problem) {
      f32 scores[kDepth] = {};
      if constexpr (Scores::kHasBias) {
#pragma unroll
        for (int i = 0; i < kDepth; ++i) {
          const int key = first_key + i * kTeams;
          if (key < end_key) scores[i] = widen(bias[key]);
          if constexpr (Scores::kHasKeyBias) {
            if (key < end_key) scores[i] += widen(key_bias[key]);
          }
        }
      }
      f32 largest = pivot;
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        f32 product = 0;
#pragma unroll
        for (int c = 0; c < 8; ++c) product = fmaf(widen(query[c]), widen(k[i][c]), product);
        product = warp_sum<kLanes>(product);
        const f32 score = Scores::kCapped ? fmaf(squashed<T>(problem, product), problem.softcap, scores[i])
                                          : fmaf(product, problem.scale, scores[i]);
        const int key = first_key + i * kTeams;
        scores[i] = key < end_key && (!Scores::kWindowed || key >= start_key) ? score : -infinity();
        largest = fmaxf(largest, scores[i]);
      }

      const f32 shrink = weight_of(pivot, largest);
      pivot = largest;
      sum *= shrink;
#pragma unroll
      for (int c = 0; c < 8; ++c) values[c] *= shrink;
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        const f32 weight = weight_of(scores[i], pivot);
        sum += weight;
#pragma unroll
        for (int c = 0; c < 8; ++c) values[c] = fmaf(weight, widen(v[i][c]), values[c]);
      }
    }
  };

  template <class Visit>
  static GK_DEVICE void for_each_result(const Problem& problem, const Place& place, Visit visit) {
    for (int i = static_cast<int>(threadIdx.x); i < place.rows * kColumns; i += kThreads) {
      if (i % kColumns < problem.value_width) visit(i / kColumns, i % kColumns);
    }
  }

  /// Reads four parts at a time, so that their loads overlap.
  template <class Read>
  static GK_DEVICE Merged merge(const Partial (*parts)[kRows], int count, int row, int column, Read read) {
    Merged total = {0, -infinity(), 0};
#pragma unroll 2
    for (int first = 0; first < count; first += 4) {
      Merged next[4];
      f32 pivot = total.pivot;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Partial& part = parts[lesser(first + i, count - 1)][row];
        next[i] = {read(part.values[column]), first + i < count ? read(part.pivot) : -infinity(),
                   read(part.sum)};
        pivot = fmaxf(pivot, next[i].pivot);
      }
      const f32 shrink = weight_of(total.pivot, pivot);
      total = {total.value * shrink, pivot, total.sum * shrink};
#pragma unroll
      for (const Merged& part : next) {
        const f32 weight = weight_of(part.pivot, pivot);
        total.value = fmaf(weight, part.value, total.value);
        total.sum = fmaf(weight, part.sum, total.sum);
      }
    }
    return total;
  }

  static GK_DEVICE void store_result(const DecodeArgs& args, const Place& place, int row, int column,
                                     const Merged& merged) {
    const Problem& problem = args.problem;
    const Row at = row_at(args, place, row);
    const f32 value[1] = {merged.value * normaliser_of(problem, merged.sum)};
    row_of<Out>(problem.out, place.batch, at.head, at.query)[column] = as_result<Out>(problem, value)[0];
  }
};

}  // namespace gk::gpu::device::attention
