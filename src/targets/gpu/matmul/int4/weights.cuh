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
  static constexpr int kGroup = Group;
  static constexpr int kScaleBytes = kRecordDepth / Group * 2 * kStripColumns * sizeof(T);
  static constexpr int kBytes = 2 * (kRecordCodeBytes + kScaleBytes);

  /// The place of a pair's first record, counting through those of all strips.
  static GK_DEVICE u32 place_of(const Int4Params& p, int pair) { return 2 / Parts * pair * p.records; }
  /// From a record of a pair's first strip to that of its second.
  static GK_DEVICE u32 strips_apart(const Int4Params& p) { return (Parts == 2 ? p.pairs : 1) * p.records; }

  /// What this lane copies of the records at place 0.
  class Source {
   public:
    GK_DEVICE explicit Source(const Int4Params& p) {
#pragma unroll
      for (int strip = 0; strip < 2; ++strip)
        codes_[strip] = p.codes + u64{strip * strips_apart(p)} * kRecordCodeBytes + own();
#pragma unroll
      for (int i = 0; i < kScaleCopies; ++i) {
        const u32 at = i * kCopyBytes + own();
        scales_[i] = p.scales + u64{at / kScaleBytes * strips_apart(p)} * kScaleBytes + at % kScaleBytes;
      }
    }

    GK_DEVICE void start_copy(const Record& to, u32 place) const {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        copy_async(to.data + own() + i * kCopyBytes,
                   codes_[i / 2] + u64{place} * kRecordCodeBytes + i % 2 * kCopyBytes);
      }
#pragma unroll
      for (int i = 0; i < kScaleCopies; ++i) {
        if (i * kCopyBytes + own() < 2 * kScaleBytes)
          copy_async(to.data + own() + (4 + i) * kCopyBytes, scales_[i] + u64{place} * kScaleBytes);
      }
    }

   private:
    static constexpr int kCopyBytes = 16 * kWarpSize;
    static constexpr int kScaleCopies = (2 * kScaleBytes + kCopyBytes - 1) / kCopyBytes;
    static GK_DEVICE u32 own() { return 16 * lane_in_warp(); }

    const u8* codes_[2];
    const u8* scales_[kScaleCopies];
  };

  u8* data;

  /// This lane's codes for the 64 rows from `depth` on, a word for each 16.
  GK_DEVICE Vec<u32, 4> words(int strip, int depth) const {
    return load<4>(reinterpret_cast<const u32*>(data + strip * kRecordCodeBytes + depth * 8) +
                   4 * lane_in_warp());
  }

  /// Of this lane's two columns, and then their offsets.
  GK_DEVICE Vec<T, 4> scales(int strip, u32 depth) const {
    const T* all = reinterpret_cast<const T*>(data + 2 * kRecordCodeBytes + strip * kScaleBytes);
    return load<4>(all + depth / Group * 2 * kStripColumns + lane_in_warp() / 4 * 4);
  }

  /// The weights of those 64 rows, as the first operands of four mma_16x8x16.
  GK_DEVICE void unpack(u32 (&operands)[4][4], int strip, int depth) const {
    const Vec<u32, 4> codes = words(strip, depth);
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      const Vec<T, 4> factors = scales(strip, depth + 16 * step);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        operands[step][i] =
            multiply_add_pairs<T>(centered_pair(codes[step], i), factors[i % 2].bits * 0x10001U,
                                  factors[2 + i % 2].bits * 0x10001U);
      }
    }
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
