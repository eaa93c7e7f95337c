// Brings 4-bit weights into shared memory, and from there into registers as floats.
#pragma once

#include "targets/gpu/matmul/int4/params.cuh"
#include "targets/gpu/matmul/position.cuh"

namespace gk::gpu::device {

GK_DEVICE int lane_in_warp() { return static_cast<int>(threadIdx.x) % kWarpSize; }
GK_DEVICE int warp_in_block() { return static_cast<int>(threadIdx.x) / kWarpSize; }

/// a * b + c on pairs of the half type T.
template <class T>
GK_DEVICE u32 multiply_add_pairs(u32 a, u32 b, u32 c) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, f16>) {
    asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(c));
  }
  return a;
#else
  const auto half = [](u32 pair, int i) { return widen(T{static_cast<u16>(pair >> 16 * i)}); };
  return pack<T>(half(a, 0) * half(b, 0) + half(c, 0), half(a, 1) * half(b, 1) + half(c, 1));
#endif
}

/// word & mask | bits, for which the compiler would take two instructions.
GK_DEVICE u32 masked_into(u32 word, u32 mask, u32 bits) {
#ifdef __CUDA_ARCH__
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
#else
  return (word & mask) | bits;
#endif
}

/// One record of a pair of strips in shared memory, for one warp. Group is at most kRecordDepth.
template <class T, int Group, int Parts>
struct Record {
  using Element = T;
  static constexpr int kScaleBytes = kRecordDepth / Group * 2 * kStripColumns * sizeof(T);
  static constexpr int kBytes = 2 * (kRecordCodeBytes + kScaleBytes);

  u8* data;

  /// Counts through the records of all strips.
  static GK_DEVICE int place(const Int4Params& p, int pair, int strip, int record) {
    return (Parts == 2 ? pair + strip * p.pairs : 2 * pair + strip) * p.records + record;
  }

  GK_DEVICE void start_copy(const Int4Params& p, int pair, int record) const {
    const int own = 16 * lane_in_warp();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const u8* codes = p.codes + static_cast<i64>(place(p, pair, i / 2, record)) * kRecordCodeBytes;
      copy_async(data + i * 512 + own, codes + i % 2 * 512 + own);
    }
#pragma unroll
    for (int first = 0; first < 2 * kScaleBytes; first += 512) {
      const u32 at = first + own;
      const u8* scales = p.scales + static_cast<i64>(place(p, pair, at / kScaleBytes, record)) * kScaleBytes;
      if (at < 2 * kScaleBytes) copy_async(data + 2 * kRecordCodeBytes + at, scales + at % kScaleBytes);
    }
  }

  /// Calls use(step, word, scales) for each 16 of the 64 rows from `depth` on, with this lane's codes.
  template <class Use>
  GK_DEVICE void read(int strip, int depth, Use use) const {
    const auto words = load<4>(reinterpret_cast<const u32*>(data + strip * kRecordCodeBytes + depth * 8) +
                               4 * lane_in_warp());
    const T* all = reinterpret_cast<const T*>(data + 2 * kRecordCodeBytes + strip * kScaleBytes);
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      const int group = depth / Group + (Group < 64 ? 16 * step / Group : 0);
      use(step, words[step], load<4>(all + group * 2 * kStripColumns + lane_in_warp() / 4 * 4));
    }
  }

  /// Those rows as the first operands of four mma_16x8x16.
  GK_DEVICE void unpack(u32 (&operands)[4][4], int strip, int depth) const {
    read(strip, depth, [&](int step, u32 word, const Vec<T, 4>& scales) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        operands[step][i] = multiply_add_pairs<T>(centered_pair(word, i), scales[i % 2].bits * 0x10001U,
                                                  scales[2 + i % 2].bits * 0x10001U);
      }
    });
  }

  /// Nibbles i and i + 4, less 8. They are put into the mantissa of the power of two whose last place is 1.
  static GK_DEVICE u32 centered_pair(u32 word, int i) {
    if constexpr (kSame<T, bf16>) {
      return multiply_add_pairs<T>(masked_into(word >> 4 * i, 0x000f000f, 0x43004300), 0x3f803f80,
                                   0xc308c308);
    } else if (i % 2 == 0) {
      return multiply_add_pairs<T>(masked_into(word >> 4 * i, 0x000f000f, 0x64006400), 0x3c003c00,
                                   0xe408e408);
    } else {
      // With a last place of 1 / 16, which saves a shift.
      return multiply_add_pairs<T>(masked_into(word >> 4 * (i - 1), 0x00f000f0, 0x54005400), 0x3c003c00,
                                   0xd480d480);
    }
  }
};

}  // namespace gk::gpu::device
