// Attention for any GPU, element type, width and alignment.
//
// A block of four warps takes a tile of queries through all keys, for one slice of the values' columns. Keys
// wider than a panel are multiplied a panel at a time, so shared memory does not grow with the width.
#pragma once

#include "targets/gpu/attention/softmax.cuh"

namespace gk::gpu::device::attention {

/// A tile in shared memory. The padding spreads its rows over the banks.
template <class T, int kRows, int kColumns>
struct alignas(16) Tile {
  T rows[kRows][kColumns + 16 / sizeof(T)];
};

/// A warp's two products on tensor cores, for the half type T.
template <class T, int kKeys>
class MatrixProducts {
 public:
  using Element = T;

  template <class Queries, class Keys, int kWidth = sizeof(Keys::rows[0]) / sizeof(T) - 8>
  static GK_DEVICE void add_scores(f32 (&scores)[kKeys / 2], const Queries& q, int first_row, const Keys& k) {
    const int lane = lane_index();
#pragma unroll
    for (int column = 0; column < kWidth; column += 16) {
      u32 a[4];
      load_matrices(a, &q.rows[first_row + lane % 16][column + lane / 16 * 8]);
#pragma unroll
      for (int key = 0; key < kKeys; key += 16) {
        u32 b[4];
        load_matrices(b, &k.rows[key + lane / 16 * 8 + lane % 8][column + lane / 8 % 2 * 8]);
        multiply(&scores[key / 2], a, b);
      }
    }
  }

  GK_DEVICE void set_weights(int pair, f32 first, f32 second) {
    weights_[pair / 4][pair % 4] = pack<T>(first, second);
  }

  template <int kCount, class Values>
  GK_DEVICE void add_values(f32 (&result)[kCount], const Values& v) const {
    const int lane = lane_index();
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
#pragma unroll
      for (int column = 0; column < 2 * kCount; column += 16) {
        u32 b[4];
        load_matrices<true>(b, &v.rows[key + lane % 16][column + lane / 16 * 8]);
        multiply(&result[column / 2], weights_[key / 16], b);
      }
    }
  }

 private:
  /// c[16, 16] += a[16, 16] b[16, 16].
  static GK_DEVICE void multiply(f32* c, const u32 (&a)[4], const u32 (&b)[4]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      f32 sums[4] = {c[4 * half], c[4 * half + 1], c[4 * half + 2], c[4 * half + 3]};
      mma_16x8x16<T>(sums, a, b[2 * half], b[2 * half + 1]);
#pragma unroll
      for (int i = 0; i < 4; ++i) c[4 * half + i] = sums[i];
    }
  }

  u32 weights_[kKeys / 16][4];
};

/// The same products, in the same layout, in true fp32.
template <int kKeys>
class ScalarProducts {
 public:
  using Element = f32;

  template <class Queries, class Keys, int kWidth = sizeof(Keys::rows[0]) / sizeof(f32) - 4>
  static GK_DEVICE void add_scores(f32 (&scores)[kKeys / 2], const Queries& q, int first_row, const Keys& k) {
#pragma unroll 2
    for (int column = 0; column < kWidth; column += 4) {
      const Vec<f32, 4> a[2] = {load<4>(&q.rows[first_row + fragment_row(0)][column]),
                                load<4>(&q.rows[first_row + fragment_row(1)][column])};
#pragma unroll
      for (int key = 0; key < kKeys / 4; ++key) {
        const auto b = load<4>(&k.rows[fragment_column(key / 2) + key % 2][column]);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          f32& score = scores[4 * (key / 2) + 2 * (i % 2) + key % 2];
          score = fmaf(a[i % 2][i / 2], b[i / 2], score);
        }
      }
    }
  }

  GK_DEVICE void set_weights(int pair, f32 first, f32 second) {
    weights_[2 * pair] = first;
    weights_[2 * pair + 1] = second;
  }

  template <int kCount, class Values>
  GK_DEVICE void add_values(f32 (&result)[kCount], const Values& v) const {
    // The four lanes of a row each hold a quarter of its weights.
#pragma unroll 1
    for (int partner = 0; partner < 4; ++partner) {
#pragma unroll
      for (int key = 0; key < kKeys / 4; ++key) {
        const f32 a[2] = {shuffle_xor(weights_[4 * (key / 2) + key % 2], partner),
                          shuffle_xor(weights_[4 * (key / 2) + 2 + key % 2], partner)};
        const f32* row = v.rows[(fragment_column(key / 2) ^ 2 * partner) + key % 2];
#pragma unroll
        for (int j = 0; j < kCount / 4; ++j) {
          const auto b = load<2>(row + fragment_column(j));
#pragma unroll
          for (int i = 0; i < 4; ++i) result[4 * j + i] = fmaf(a[i / 2], b[i % 2], result[4 * j + i]);
        }
      }
    }
  }

 private:
  f32 weights_[kKeys / 2];
};

/// The panel and slice widths are multiples of 16. With `kAsync`, the rows of all operands are whole, aligned
/// pieces of 16 bytes, and T is the products' element.
template <class T, class Bias, class Products, int kTileKeys, int kPanelWidth, int kSliceWidth, bool kAsync>
class TiledAttention {
 public:
  static GK_DEVICE constexpr int shared_bytes() { return sizeof(Shared); }

  static GK_DEVICE void run(const Problem& problem) {
    Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
    const Place place = place_of_block(problem);
    const int first_row = static_cast<int>(threadIdx.x) / 32 * 16;
    const int first_query = place.first_query + first_row;
    const int end = visible_keys(problem, place.first_query + kTileQueries - 1);
    f32 result[kSliceWidth / 2] = {};
    RunningSoftmax softmax;
    Products products;

    wait_for_inputs();
    release_dependents();
    if (end > 0) fetch_panel(shared, problem, place, 0, 0);
    for (int key = 0; key < end; key += kTileKeys) {
      f32 scores[kTileKeys / 2] = {};
      for (int column = 0;; column += kPanelWidth) {
        const bool last = column + kPanelWidth >= problem.key_width;
        await_tiles();
        if (last) {
          fetch(shared.v, row_of<T>(problem.v, place.batch, place.key_head, key) + place.first_column,
                problem.v.row, problem.keys - key, problem.value_width - place.first_column);
        }
        Products::add_scores(scores, shared.q, first_row, shared.k);
        if (last) break;
        __syncthreads();
        fetch_panel(shared, problem, place, key, column + kPanelWidth);
      }
      await_tiles();
      if (key + kTileKeys < end) fetch_panel(shared, problem, place, key + kTileKeys, 0);

      if constexpr (kSame<Bias, NoBias>) {
#pragma unroll
        for (f32& score : scores) score = rounded_product(score, problem.scale);
      } else {
        BiasTile<Bias, kTileKeys / 2> bias;
        bias.read(problem, row_of<Bias>(problem.bias, place.batch, place.head, 0), first_query, key);
        bias.scale_and_add_to(scores, problem.scale);
      }
      hide_keys(scores, problem, first_query, key);
      softmax.step(scores, 1.0F, result,
                   [&](int pair, f32 first, f32 second) { products.set_weights(pair, first, second); });
      products.add_values(result, shared.v);
    }
    store_result(result, softmax, problem, place, first_query);
  }

 private:
  using Element = typename Products::Element;
  static constexpr int kThreads = 128;

  struct Shared {
    Tile<Element, kTileQueries, kPanelWidth> q;
    Tile<Element, kTileKeys, kPanelWidth> k;
    Tile<Element, kTileKeys, kSliceWidth> v;
  };

  struct Place {
    int batch;
    int head;
    int key_head;
    int first_query;
    int first_column;
  };

  /// Late queries come first, as in a causal problem they have the most to do.
  static GK_DEVICE Place place_of_block(const Problem& problem) {
    const int tiles = (problem.queries + kTileQueries - 1) / kTileQueries;
    const int slices = (problem.value_width + kSliceWidth - 1) / kSliceWidth;
    const int block = static_cast<int>(blockIdx.x);
    const int stream = block / tiles / slices;
    const int head = stream % problem.heads;
    return {stream / problem.heads, head, head / problem.heads_per_group,
            (tiles - 1 - block % tiles) * kTileQueries, block / tiles % slices * kSliceWidth};
  }

  /// Fills `tile` from a matrix, and with zeros beyond its `rows` and `columns`.
  template <int kRows, int kColumns>
  static GK_DEVICE void fetch(Tile<Element, kRows, kColumns>& tile, const T* source, i64 stride, int rows,
                              int columns) {
    constexpr int kPiece = kAsync ? 16 / sizeof(T) : 1;
    constexpr int kPieces = kColumns / kPiece;
#pragma unroll 4
    for (int i = static_cast<int>(threadIdx.x); i < kRows * kPieces; i += kThreads) {
      const int row = i / kPieces;
      const int column = i % kPieces * kPiece;
      const bool inside = row < rows && column < columns;
      const T* from = inside ? source + row * stride + column : source;
      if constexpr (kAsync) {
        copy_async(&tile.rows[row][column], from, inside);
      } else if constexpr (kSame<T, Element>) {
        tile.rows[row][column] = inside ? *from : T{};
      } else {
        tile.rows[row][column] = inside ? widen(*from) : 0.0F;
      }
    }
  }

  /// Queries that fit one panel stay from the first tile on.
  static GK_DEVICE void fetch_panel(Shared& shared, const Problem& problem, const Place& place, int key,
                                    int column) {
    if (key == 0 || problem.key_width > kPanelWidth) {
      fetch(shared.q, row_of<T>(problem.q, place.batch, place.head, place.first_query) + column,
            problem.q.row, problem.queries - place.first_query, problem.key_width - column);
    }
    fetch(shared.k, row_of<T>(problem.k, place.batch, place.key_head, key) + column, problem.k.row,
          problem.keys - key, problem.key_width - column);
  }

  static GK_DEVICE void await_tiles() {
    if constexpr (kAsync) {
      commit_copies();
      wait_for_copies<0>();
    }
    __syncthreads();
  }

  static GK_DEVICE void store_result(const f32 (&result)[kSliceWidth / 2], const RunningSoftmax& softmax,
                                     const Problem& problem, const Place& place, int first_query) {
    constexpr int kPiece = kAsync ? 2 : 1;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const f32 normaliser = softmax.normaliser(problem, r);
      const int query = first_query + fragment_row(r);
      if (query >= problem.queries) continue;
      T* out = row_of<T>(problem.out, place.batch, place.head, query);
#pragma unroll
      for (int i = 0; i < kSliceWidth / 4; i += kPiece) {
        const int column = place.first_column + fragment_column(i / 2) + i % 2;
        f32 values[kPiece];
#pragma unroll
        for (int c = 0; c < kPiece; ++c) values[c] = result[4 * (i / 2) + 2 * r + i % 2 + c] * normaliser;
        if (column < problem.value_width) store(out + column, narrow_all<T>(values));
      }
    }
  }
};

}  // namespace gk::gpu::device::attention
