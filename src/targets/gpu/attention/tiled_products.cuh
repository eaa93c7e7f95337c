// A warp's two products in tiled.cuh, for kBands bands of 16 queries.
#pragma once

#include "targets/gpu/device/fragments.cuh"

namespace gk::gpu::device::attention {

enum class Layout { padded, transposed, swizzled };

/// A tile in shared memory. Its lines are spread over the banks by padding, or by permuting their pieces of
/// 16 bytes. That keeps each aligned to 128 bytes, where copy_async is much quicker.
template <class T, int Rows, int Columns, Layout kLayout>
struct alignas(16) Tile {
  static constexpr int kRows = Rows;
  static constexpr int kColumns = Columns;
  static constexpr bool kTransposed = kLayout == Layout::transposed;
  static constexpr int kPiece = 16 / sizeof(T);
  static constexpr int kPitch = kLayout == Layout::swizzled
                                    ? (Columns + 8 * kPiece - 1) / (8 * kPiece) * (8 * kPiece)
                                    : (kTransposed ? Rows : Columns) + kPiece;

  GK_DEVICE T* at(int row, int column) {
    if constexpr (kLayout == Layout::swizzled) column ^= (row & 7) * kPiece;
    return kTransposed ? &lines[column][row] : &lines[row][column];
  }

  T lines[kTransposed ? Columns : Rows][kPitch];
};

/// On matrix cores.
template <class T, int kKeys, int kBands>
class MatrixProducts {
 public:
  using Element = T;
  static constexpr bool kTransposesValues = !kReadsTransposed;

  template <int kCount, class Queries, class Keys>
  static GK_DEVICE void add_scores(f32 (&scores)[kBands][kCount], Queries& q, int first_row, Keys& k) {
#pragma unroll
    for (int column = 0; column < Keys::kColumns; column += 16) {
      Fragment<T> left[kBands];
#pragma unroll
      for (int band = 0; band < kBands; ++band)
        left[band] = read_left<T, true>(
            [&](int row, int depth) { return q.at(first_row + 16 * band + row, column + depth); });
#pragma unroll
      for (int j = 0; j < kKeys / 16; ++j)
        multiply_bands(scores, j, left, read_right<T, true>([&](int row, int depth) {
                         return k.at(16 * j + row, column + depth);
                       }));
    }
#pragma unroll
    for (int i = 0; i < kBands * kCount; ++i) settle(scores[i / kCount][i % kCount]);
  }

  GK_DEVICE void set_weights(int band, int pair, f32 first, f32 second) {
    u32* words = weights_[band][2 * pair / kLaneSums] + 2 * pair % kLaneSums * sizeof(T) / 4;
    if constexpr (kIsHalf<T>) {
      words[0] = pack<T>(first, second);
    } else {
      words[0] = bit_cast<u32>(first);
      words[1] = bit_cast<u32>(second);
    }
  }

  template <int kCount, class Values>
  GK_DEVICE void add_values(f32 (&result)[kBands][kCount], Values& v) const {
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      Fragment<T> left[kBands];
#pragma unroll
      for (int band = 0; band < kBands; ++band) left[band] = as_left<T>(weights_[band][key / 16]);
#pragma unroll
      for (int j = 0; j < Values::kColumns / 16; ++j)
        multiply_bands(result, j, left, read_right<T, Values::kTransposed>([&](int row, int depth) {
                         return v.at(key + depth, 16 * j + row);
                       }));
    }
  }

 private:
  template <int kCount>
  static GK_DEVICE void multiply_bands(f32 (&sums)[kBands][kCount], int j, const Fragment<T> (&left)[kBands],
                                       const Fragment<T>& right) {
#pragma unroll
    for (int band = 0; band < kBands; ++band) multiply(sums[band] + kLaneSums * j, left[band], right);
  }

  u32 weights_[kBands][kKeys / 16][kLaneSums * sizeof(T) / 4];
};

/// The same products for one band, in the same layout, in plain fp32 arithmetic.
template <int kKeys>
class ScalarProducts {
 public:
  using Element = f32;
  static constexpr bool kTransposesValues = false;

  template <int kCount, class Queries, class Keys>
  static GK_DEVICE void add_scores(f32 (&scores)[1][kCount], Queries& q, int first_row, Keys& k) {
#pragma unroll 2
    for (int column = 0; column < Keys::kColumns; column += 4) {
      Vec<f32, 4> a[kLaneRows];
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) a[r] = load<4>(q.at(first_row + fragment_row(r), column));
#pragma unroll
      for (int e = 0; e < kCount; ++e) {
        if (row_number(e) != 0) continue;
        const auto b = load<4>(k.at(fragment_column(0) + column_offset(e), column));
#pragma unroll
        for (int i = 0; i < 4 * kLaneRows; ++i) {
          f32& score = scores[0][e + i % kLaneRows * kRun];
          score = fmaf(a[i % kLaneRows][i / kLaneRows], b[i / kLaneRows], score);
        }
      }
    }
  }

  GK_DEVICE void set_weights(int /*band*/, int pair, f32 first, f32 second) {
    weights_[2 * pair] = first;
    weights_[2 * pair + 1] = second;
  }

  template <int kCount, class Values>
  GK_DEVICE void add_values(f32 (&result)[1][kCount], Values& v) const {
    constexpr int kPiece = kRun < 4 ? kRun : 4;
    // The lanes of a row each hold a part of its weights.
#pragma unroll 1
    for (int partner = 0; partner < kRowLanes; ++partner) {
#pragma unroll
      for (int key = 0; key < kWeights; ++key) {
        if (row_number(key) != 0) continue;
        f32 a[kLaneRows];
#pragma unroll
        for (int r = 0; r < kLaneRows; ++r) a[r] = shuffle_xor(weights_[key + r * kRun], partner * kPartMask);
        const f32* row = v.at((fragment_column(0) ^ kRun * partner) + column_offset(key), fragment_column(0));
#pragma unroll
        for (int e = 0; e < kCount; e += kPiece) {
          if (row_number(e) != 0) continue;
          const auto b = load<kPiece>(row + column_offset(e));
#pragma unroll
          for (int i = 0; i < kLaneRows * kPiece; ++i) {
            f32& sum = result[0][e + i / kPiece * kRun + i % kPiece];
            sum = fmaf(a[i / kPiece], b[i % kPiece], sum);
          }
        }
      }
    }
  }

 private:
  static constexpr int kWeights = kKeys / 16 * kLaneSums;
  f32 weights_[kWeights];
};

}  // namespace gk::gpu::device::attention
