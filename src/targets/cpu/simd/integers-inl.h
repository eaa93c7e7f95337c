// Products of packed integers, and their requantization in registers. It is included once for each
// instruction set.
#if defined(GK_CPU_INTEGERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GK_CPU_INTEGERS_INL_H
#undef GK_CPU_INTEGERS_INL_H
#else
#define GK_CPU_INTEGERS_INL_H
#endif

#include "targets/cpu/simd/dispatch.h"
#include "targets/cpu/simd/quads.h"
#include "targets/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gk::cpu::HWY_NAMESPACE {

/// Two int16 that are neighbours along the summed axis. They and their int32 sums travel in fp32 vectors.
struct Pair {
  float bits;
};

HWY_INLINE Vector load(const Pair* address) { return load(&address->bits); }

HWY_INLINE void accumulate_pairs(Vector& sum, Vector a, Vector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  Vector products;
  asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sum.raw), "=&v"(products.raw)
               : "v"(a.raw), "v"(b.raw));
#else
  const auto high = [](Vector x) { return hn::ShiftRight<16>(hn::BitCast(kInts, x)); };
  const auto low = [](Vector x) { return hn::ShiftRight<16>(hn::ShiftLeft<16>(hn::BitCast(kInts, x))); };
  sum = hn::BitCast(kFloats, hn::BitCast(kInts, sum) + low(a) * low(b) + high(a) * high(b));
#endif
}

/// Likewise four bytes.
struct Quad {
  float bits;
};

HWY_INLINE Vector load(const Quad* address) { return load(&address->bits); }

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
inline constexpr bool kHasQuads = true;

HWY_INLINE void accumulate_quads(Vector& sum, Vector a, Vector b) {
  const Vector ones = hn::BitCast(kFloats, hn::Set(kInts, 0x10001));
  Vector products;
  asm volatile("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
               : "+v"(sum.raw), "=&v"(products.raw)
               : "v"(a.raw), "v"(b.raw), "v"(ones.raw));
}
#else
inline constexpr bool kHasQuads = false;
void accumulate_quads(Vector& sum, Vector a, Vector b);
#endif

/// To the nearest, saturating, with NaN as 0.
template <class Byte>
HWY_INLINE void store_rounded(Vector value, Byte* address) {
  const hn::Rebind<Byte, decltype(kInts)> bytes;
#if HWY_TARGET == HWY_AVX2
  if constexpr (std::is_unsigned_v<Byte>) {
    // NaN and what is far below 0 both convert to the lowest integer.
    const __m256i whole = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255), value.raw));
    const __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    return _mm_storeu_si64(address, _mm_packus_epi16(words, words));
  }
#endif
  const auto whole = hn::NearestInt(hn::IfThenZeroElse(hn::IsNaN(value), value));
  hn::StoreU(hn::DemoteTo(bytes, whole), bytes, address);
}

/// Does a fused epilogue on a tile of sums, and stores it. Rows of tensors are `stride` apart.
template <int Rows, int Vectors>
HWY_INLINE void requantize(Vector (&sums)[Rows][Vectors], const Quads& quads, Index row, Index column,
                           Index stride) {
  // `visit` takes a sum, its first column in the tile, and its offset in a tensor.
  const auto for_each = [&](auto visit) __attribute__((always_inline)) {
    GK_UNROLL for (int r = 0; r < Rows; ++r) {
      GK_UNROLL for (int v = 0; v < Vectors; ++v)
          visit(sums[r][v], column + v * kLanes, (row + r) * stride + column + v * kLanes);
    }
  };
#define GK_EACH(statement)                                                                      \
  for_each([&]([[maybe_unused]] Vector& x, [[maybe_unused]] Index j, [[maybe_unused]] Index at) \
               __attribute__((always_inline)) { statement; })
  GK_EACH(x = hn::MulAdd(x, load(quads.scale + j), load(quads.bias + j)));
  for (const Quads::Step& step : quads.steps) {
    const float* const values = step.values;
    const std::byte* const tensor = step.tensor;
    if (step.kind == PostOpKind::multiply) {
      GK_EACH(x = x * load(values + j));
    } else if (step.kind == PostOpKind::add) {
      GK_EACH(x = x + load(values + j));
    } else if (step.kind == PostOpKind::clip) {
      GK_EACH(x = hn::Min(hn::Max(x, splat(values[0])), splat(values[1])));
    } else if (step.kind == PostOpKind::round) {
      GK_EACH(x = hn::Round(x));
    } else if (step.type == DType::u8) {
      GK_EACH(x = x + load(reinterpret_cast<const std::uint8_t*>(tensor) + at));
    } else if (step.type == DType::i8) {
      GK_EACH(x = x + load(reinterpret_cast<const std::int8_t*>(tensor) + at));
    } else {
      GK_EACH(x = x + load(reinterpret_cast<const float*>(tensor) + at));
    }
  }
  std::byte* const out = quads.out;
  if (quads.out_type == DType::u8) {
    GK_EACH(store_rounded(x, reinterpret_cast<std::uint8_t*>(out) + at));
  } else if (quads.out_type == DType::i8) {
    GK_EACH(store_rounded(x, reinterpret_cast<std::int8_t*>(out) + at));
  } else {
    GK_EACH(store(x, reinterpret_cast<float*>(out) + at));
  }
#undef GK_EACH
}

}  // namespace gk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
