// Attention for any GPU, element type, width and alignment.
//
// A block of four warps takes a tile of queries through all keys, for one slice of the values' columns. Keys
// wider than a panel are multiplied a panel at a time, so shared memory does not grow with the width.
#pragma once

#include "targets/gpu/attention/softmax.cuh"
#include "targets/gpu/attention/tiled_products.cuh"
#include "targets/gpu/device/tile_copy.cuh"

namespace gk::gpu::device::attention {

/// A warp has kBands times 16 queries. The panel and slice widths are multiples of 16. With `kAligned`, the
/// rows of all operands are whole, aligned pieces of 16 bytes, and T is the products' element. `kAsync` says
/// that the device has copy_async.
template <class T, class Out, class Scores, class Products, int kBands, int kTileKeys, int kPanelWidth,
          int kSliceWidth, bool kManyPanels, bool kAligned, bool kAsync>
class TiledAttention {
 public:
  static GK_DEVICE constexpr int shared_bytes() { return sizeof(Shared); }

  static GK_DEVICE void run(const Problem& problem) {
    Shared& shared = *reinterpret_cast<Shared*>(fixed_shared_memory<sizeof(Shared)>());
    const Place place = place_of_block(problem);
    const int first_row = static_cast<int>(threadIdx.x / kWarpSize) * 16 * kBands;
    const int first_query = place.first_query + first_row;
    const int start = first_tile_key<Scores>(problem, place.first_query);
    const int end = visible_keys(problem, place.first_query + kQueries - 1);
    f32 result[kBands][kResults] = {};
    RunningSoftmax softmax[kBands];
    Products products;
    Fetch<Keys> keys;

    wait_for_inputs();
    release_dependents();
    if (end > start) start_panel(keys, shared, problem, place, start, 0);
    for (int key = start; key < end; key += kTileKeys) {
      f32 scores[kBands][kScores] = {};
      for (int column = 0; kManyPanels && column + kPanelWidth < problem.key_width; column += kPanelWidth) {
        keys.await(shared.k);
        Products::add_scores(scores, shared.q, first_row, shared.k);
        __syncthreads();
        start_panel(keys, shared, problem, place, key, column + kPanelWidth);
      }
      keys.await(shared.k);
      Fetch<Values> values;
      values.start(shared.v, row_of<T>(problem.v, place.batch, place.key_head, key) + place.first_column,
                   problem.v.row, problem.keys - key, problem.value_width - place.first_column);
      Products::add_scores(scores, shared.q, first_row, shared.k);
      values.await(shared.v);
      if (key + kTileKeys < end) start_panel(keys, shared, problem, place, key + kTileKeys, 0);

#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        const f32 factor = scale_and_mask(scores[band], problem, place, first_query + 16 * band, key);
        softmax[band].step(scores[band], factor, result[band], [&](int pair, f32 first, f32 second) {
          products.set_weights(band, pair, first, second);
        });
      }
      products.add_values(result, shared.v);
    }
#pragma unroll
    for (int band = 0; band < kBands; ++band)
      store_result(result[band], softmax[band], problem, place, first_query + 16 * band);
  }

 private:
  using Element = typename Products::Element;
  static constexpr int kThreads = 4 * kWarpSize;
  static constexpr int kQueries = kBands * kTileQueries;
  static constexpr int kScores = kTileKeys / 16 * kLaneSums;
  static constexpr int kResults = kSliceWidth / 16 * kLaneSums;
  static constexpr Layout kLayout =
      kAsync && kAligned && kIsHalf<Element> ? Layout::swizzled : Layout::padded;
  using Queries = Tile<Element, kQueries, kPanelWidth, kLayout>;
  using Keys = Tile<Element, kTileKeys, kPanelWidth, kLayout>;
  using Values =
      Tile<Element, kTileKeys, kSliceWidth, Products::kTransposesValues ? Layout::transposed : kLayout>;

  struct Shared {
    Queries q;
    Keys k;
    Values v;
  };

  struct Place {
    int batch;
    int head;
    int key_head;
    int first_query;
    int first_column;
  };

  /// Fills a Tile. Threads go along its lines, so that their stores miss each other's banks.
  template <class Into>
  class Fetch {
   public:
    /// From a matrix, and with zeros beyond its `rows` and `columns`.
    GK_DEVICE void start(Into& tile, const T* source, i64 stride, int rows, int columns) {
      if constexpr (kSame<T, Element>) {
        copy_.start(
            [&](int line, int later, int piece) {
              const int row = kTurned ? piece : line;
              const int column = (kTurned ? line + later : piece) * kPiece;
              const int down = kTurned ? 0 : later;
              return Origin<T>{advanced(source + (row * stride + column), down, stride),
                               down < (column < columns ? rows - row : 0)};
            },
            place_in(tile));
      } else {
#pragma unroll 4
        for (int i = static_cast<int>(threadIdx.x); i < Into::kRows * Into::kColumns; i += kThreads) {
          const int row = i / Into::kColumns;
          const int column = i % Into::kColumns;
          *tile.at(row, column) =
              row < rows && column < columns ? widen(source[row * stride + column]) : 0.0F;
        }
      }
    }

    GK_DEVICE void finish(Into& tile) const {
      if constexpr (kSame<T, Element>) copy_.finish(place_in(tile));
    }

    /// Finishes, and waits for the whole block's copies.
    GK_DEVICE void await(Into& tile) const {
      finish(tile);
      close_copies<kAsync>();
      await_copies<kAsync, 0>();
    }

   private:
    static constexpr bool kTurned = Into::kTransposed;
    static constexpr int kPiece = kAligned ? 16 / sizeof(T) : 1;
    static constexpr int kPieces = Into::kColumns / kPiece;

    static GK_DEVICE auto place_in(Into& tile) {
      return [&tile](int line, int later, int piece) {
        line += later;
        return kTurned ? tile.at(piece, line * kPiece) : tile.at(line, piece * kPiece);
      };
    }

    TileCopy<T, kPiece, kTurned ? kPieces : Into::kRows, kTurned ? Into::kRows : kPieces, kThreads, kAsync,
             kTurned ? Into::kPitch : 1>
        copy_;
  };

  /// Late queries come first, as in a causal problem they have the most to do.
  static GK_DEVICE Place place_of_block(const Problem& problem) {
    const int tiles = (problem.queries + kQueries - 1) / kQueries;
    const int slices = (problem.value_width + kSliceWidth - 1) / kSliceWidth;
    const int block = static_cast<int>(blockIdx.x);
    const int stream = block / tiles / slices;
    const int head = stream % problem.heads;
    return {stream / problem.heads, head, head / problem.heads_per_group,
            (tiles - 1 - block % tiles) * kQueries, block / tiles % slices * kSliceWidth};
  }

  /// Queries that fit one panel stay from the first tile on.
  static GK_DEVICE void start_panel(Fetch<Keys>& keys, Shared& shared, const Problem& problem,
                                    const Place& place, int key, int column) {
    if (key == first_tile_key<Scores>(problem, place.first_query) || kManyPanels) {
      Fetch<Queries> queries;
      queries.start(shared.q, row_of<T>(problem.q, place.batch, place.head, place.first_query) + column,
                    problem.q.row, problem.queries - place.first_query, problem.key_width - column);
      queries.finish(shared.q);
    }
    keys.start(shared.k, row_of<T>(problem.k, place.batch, place.key_head, key) + column, problem.k.row,
               problem.keys - key, problem.key_width - column);
  }

  /// Returns the positive factor that it leaves to the softmax.
  static GK_DEVICE f32 scale_and_mask(f32 (&scores)[kScores], const Problem& problem, const Place& place,
                                      int first_query, int key) {
    const f32 scale = cap_scores<T, Scores>(scores, problem);
    const bool leaves_scale = !Scores::kHasBias && scale > 0;
    if constexpr (Scores::kHasBias) {
      using Bias = typename Scores::Bias;
      BiasTile<Bias, kScores> bias;
      bias.read(problem, bias_row<Bias>(problem, place.batch, place.head, 0), first_query, key);
      bias.scale_and_add_to(scores, scale);
    } else if (!leaves_scale) {
#pragma unroll
      for (f32& score : scores) score = rounded_product(score, scale);
    }
    if constexpr (Scores::kHasKeyBias) {
      static_assert(Scores::kHasBias, "the scores must have been scaled");
      const auto* bias = row_of<typename Scores::KeyBias>(problem.key_bias, place.batch, place.head, 0);
#pragma unroll
      for (int i = 0; i < kScores; ++i)
        scores[i] += widen(bias[lesser(key + fragment_column(0) + column_offset(i), problem.keys - 1)]);
    }
    hide_keys<Scores>(scores, problem, first_query, key);
    return leaves_scale ? scale : 1.0F;
  }

  static GK_DEVICE void store_result(const f32 (&result)[kResults], const RunningSoftmax& softmax,
                                     const Problem& problem, const Place& place, int first_query) {
    constexpr int kPiece = !kAligned ? 1 : kRun * sizeof(T) <= 16 ? kRun : 16 / sizeof(T);
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      const f32 normaliser = softmax.normaliser(problem, r);
      const int query = first_query + fragment_row(r);
      if (query >= problem.queries) continue;
      Out* out = row_of<Out>(problem.out, place.batch, place.head, query);
#pragma unroll
      for (int i = 0; i < kResults; i += kPiece) {
        if (row_number(i) != r) continue;
        const int column = place.first_column + fragment_column(0) + column_offset(i);
        f32 values[kPiece];
#pragma unroll
        for (int c = 0; c < kPiece; ++c) values[c] = result[i + c] * normaliser;
        if (column < problem.value_width) store(out + column, as_result<Out>(problem, values));
      }
    }
  }
};

}  // namespace gk::gpu::device::attention
