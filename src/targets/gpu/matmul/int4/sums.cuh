// A warp's sums for a pair of strips and Rows rows of A. The weights are the tensor cores' first operand, so
// that few rows waste little.
//
// `add` takes a Record and a view of A in shared memory, whose at(row, depth) is valid to the next multiple
// of 16 bytes. `each` calls use(strip, column in the strip, row, sum) once for each sum, in some lane.
#pragma once

#include "targets/gpu/matmul/int4/weights.cuh"

namespace gk::gpu::device {

template <int Rows>
class MmaPairSums {
 public:
  static constexpr int kRows = Rows;

  static GK_DEVICE void publish_copies() {}

  template <class Weights, class A>
  GK_DEVICE void add(const Weights& record, const A& a) {
    using T = typename Weights::Element;
#pragma unroll
    for (int depth = 0; depth < kRecordDepth; depth += 64) {
      u32 weights[2][4][4];
      record.unpack(weights[0], 0, depth);
      record.unpack(weights[1], 1, depth);
#pragma unroll
      for (int i = 0; i < Rows / 4; ++i) {
        const int block = i % (Rows / 8);
        const int step = i / (Rows / 8) * 2;
        u32 rows[4];
        load_matrices(rows, a.at(8 * block + lane_in_warp() % 8, depth + 16 * step + lane_in_warp() / 8 * 8));
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          mma_16x8x16<T>(*reinterpret_cast<f32(*)[4]>(sums_[j % 2] + 4 * block), weights[j % 2][step + j / 2],
                         rows[j / 2 * 2], rows[j / 2 * 2 + 1]);
        }
      }
    }
  }

  template <class Use>
  GK_DEVICE void each(Use use) const {
#pragma unroll
    for (int i = 0; i < Rows; ++i) {
      const int j = i / 2;
      use(i % 2, lane_in_warp() / 4 + j / 2 % 2 * 8, j / 4 * 8 + lane_in_warp() % 4 * 2 + j % 2,
          sums_[i % 2][j]);
    }
  }

 protected:
  f32 sums_[2][Rows / 2] = {};
};

/// With so few rows, it is cheaper to scale each group's sums than its weights. The tensor cores take the
/// codes as they lie in the word, and add up the rows of A too, to make up for zeros and offsets.
class LateScaledPairSums : public MmaPairSums<8> {
 public:
  template <class Weights, class A>
  GK_DEVICE void add(const Weights& record, const A& a) {
    using T = typename Weights::Element;
    constexpr u32 kOnes = kSame<T, f16> ? 0x3c003c00 : 0x3f803f80;
    Vec<u32, 4> codes[2];
    u32 rows[4];
#pragma unroll
    for (int first = 0; first < kRecordDepth; first += Weights::kGroup) {
      f32 products[2][4] = {};
      f32 totals[4] = {};
#pragma unroll
      for (int depth = first; depth < first + Weights::kGroup; depth += 16) {
        if (depth % 32 == 0) load_matrices(rows, a.at(lane_in_warp() % 8, depth + lane_in_warp() / 8 * 8));
        const u32* piece = rows + depth % 32 / 8;
        mma_16x8x16<T>(totals, {kOnes, kOnes, kOnes, kOnes}, piece[0], piece[1]);
#pragma unroll
        for (int strip = 0; strip < 2; ++strip) {
          if (depth % 64 == 0) codes[strip] = record.words(strip, depth);
          const u32 word = codes[strip][depth % 64 / 16];
          mma_16x8x16<T>(products[strip],
                         {raw<T>(word, 0), raw<T>(word, 1), raw<T>(word, 2), raw<T>(word, 3)}, piece[0],
                         piece[1]);
        }
      }
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const Vec<T, 4> factors = record.scales(i / 4, first);
        const int column = i / 2 % 2;
        const f32 scale = widen(factors[column]);
        const f32 unit = kSame<T, bf16> ? 1 : column == 0 ? 0x1p24F : 0x1p20F;
        const f32 zero = kSame<T, bf16> ? 128 + 8 : 8;
        f32& sum = sums_[i / 4][i % 4];
        sum += (scale * unit) * products[i / 4][i % 4];
        sum += (widen(factors[2 + column]) - zero * scale) * totals[i % 2];
      }
    }
  }

 private:
  /// Nibbles i and i + 4: in fp16 as subnormal numbers, and in bf16 added to 128.
  template <class T>
  static GK_DEVICE u32 raw(u32 word, int i) {
    return kSame<T, f16> ? word >> i / 2 * 8 & 0x000f000fU << i % 2 * 4
                         : masked_into(word >> 4 * i, 0x000f000f, 0x43004300);
  }
};

/// In plain fp32 arithmetic. Each of four neighbouring lanes sums a quarter of the depth.
template <int Rows>
class ScalarPairSums {
 public:
  static constexpr int kRows = Rows;

  static GK_DEVICE void publish_copies() {}

  template <class Weights, class A>
  GK_DEVICE void add(const Weights& record, const A& a) {
#pragma unroll 1
    for (int depth = 0; depth < kRecordDepth; depth += 64) {
      f32 weights[4][2][8];
#pragma unroll
      for (int strip = 0; strip < 2; ++strip) {
        const Vec<u32, 4> codes = record.words(strip, depth);
#pragma unroll
        for (int step = 0; step < 4; ++step) {
          const Vec<f32, 4> factors = record.scales(strip, depth + 16 * step);
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            const f32 code = bit_cast<f32>(masked_into(codes[step] >> 4 * i, 15, 0x4b000000)) - (0x1p23F + 8);
            weights[step][strip][i] = code * factors[i % 2] + factors[2 + i % 2];
          }
        }
      }
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        if (row >= a.rows) break;
#pragma unroll
        for (int piece = 0; piece < 8; ++piece) {
          const auto x = load<2>(a.at(row, depth + 8 * piece + lane_in_warp() % 4 * 2));
#pragma unroll
          for (int i = 0; i < 8; ++i)
            sums_[row][i % 4] += x[i / 4] * weights[piece / 2][i / 2 % 2][i / 4 * 4 + piece % 2 * 2 + i % 2];
        }
      }
    }
  }

  template <class Use>
  GK_DEVICE void each(Use use) const {
#pragma unroll
    for (int i = 0; i < 4 * Rows; ++i) {
      const f32 total = warp_sum<4>(sums_[i / 4][i % 4]);
      if (lane_in_warp() % 4 == i % 4) use(i / 2 % 2, lane_in_warp() / 4 + i % 2 * 8, i / 4, total);
    }
  }

 private:
  f32 sums_[Rows][4] = {};
};

}  // namespace gk::gpu::device
