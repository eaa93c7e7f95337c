// Conversions to and from 8-bit types, which take one instruction for two values on NVIDIA's cards.
#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device {

/// DType::f8e4m3fn. Buffers hold it as u8.
struct e4m3 {
  u8 bits;
};

GK_DEVICE f32 widen(e4m3 x) {
#if __CUDA_ARCH__ >= 890
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(static_cast<u16>(x.bits)));
  return f16_to_f32(static_cast<u16>(pair));
#else
  // The same fields in fp16, whose exponent has a bias that is larger by 8.
  const u32 magnitude = x.bits & 0x7fU;
  return 256 *
         f16_to_f32(static_cast<u16>((x.bits & 0x80U) << 8 | (magnitude == 0x7f ? 0x7e00 : magnitude << 7)));
#endif
}

/// Two values rounded to the nearest T, the first in the low bits, and above them the low half of `rest`.
/// Values out of range become the nearest end of it. NaN stays NaN in e4m3, and is 0 in i8 and u8.
template <class T>
GK_DEVICE u32 saturate_pair(f32 low, f32 high, u32 rest) {
#if __CUDA_ARCH__ >= 750
#define GK_SATURATE(type)                                                                 \
  asm("{.reg .s32 l, h; cvt.rni.s32.f32 l, %1; cvt.rni.s32.f32 h, %2; cvt.pack.sat." type \
      ".s32.b32 %0, h, l, %0;}"                                                           \
      : "+r"(rest)                                                                        \
      : "f"(low), "f"(high));                                                             \
  return rest
  if constexpr (kSame<T, i8>) {
    GK_SATURATE("s8");
  } else if constexpr (kSame<T, u8>) {
    GK_SATURATE("u8");
  }
#undef GK_SATURATE
#endif
#if __CUDA_ARCH__ >= 890
  asm("{.reg .b16 l, h, unused; cvt.rn.satfinite.e4m3x2.f32 l, %2, %1; mov.b32 {h, unused}, %0; "
      "mov.b32 %0, {l, h};}"
      : "+r"(rest)
      : "f"(low), "f"(high));
  return rest;
#else
  const auto code = [](f32 x) -> u32 {
    if constexpr (kSame<T, e4m3>) {
      if (x != x) return 0x7f;
      const f32 magnitude = fminf(fabsf(x), 448);
      const u32 bits = bit_cast<u32>(magnitude);
      const u32 normal = ((bits + 0x7ffffU + (bits >> 20 & 1)) >> 20) - ((127 - 7) << 3);
      return (bit_cast<u32>(x) >> 24 & 0x80) |
             (magnitude < 0x1p-6F ? static_cast<u32>(rintf(512 * magnitude)) : normal);
    } else {
      constexpr f32 kLowest = kSame<T, i8> ? -128 : 0;
      return x != x ? 0 : static_cast<i32>(rintf(fminf(fmaxf(x, kLowest), kLowest + 255))) & 0xff;
    }
  };
  return code(low) | code(high) << 8 | rest << 16;
#endif
}

/// As saturate_pair, stored as Byte.
template <class T, class Byte, int N>
GK_DEVICE Vec<Byte, N> saturate_all(const f32 (&values)[N]) {
  if constexpr (N < 4) {
    using Bits = typename Word<N>::Type;
    return bit_cast<Vec<Byte, N>>(static_cast<Bits>(saturate_pair<T>(values[0], values[N - 1], 0)));
  } else {
    Vec<u32, N / 4> words;
#pragma unroll
    for (int i = 0; i < N; i += 4)
      words[i / 4] =
          saturate_pair<T>(values[i], values[i + 1], saturate_pair<T>(values[i + 2], values[i + 3], 0));
    return bit_cast<Vec<Byte, N>>(words);
  }
}

/// As Op::convert, for which a value that rounds past the largest is NaN.
GK_DEVICE u8 e4m3_code(f32 x) {
  return static_cast<u8>(saturate_pair<e4m3>(x, 0, 0) | (fabsf(x) > 464 ? 0x7f : 0));
}

/// A byte of a word as T, which is i8 or u8. It goes by way of the mantissa of 2^23, as the converting
/// instruction is slow.
template <class T>
GK_DEVICE f32 byte_to_f32(u32 word, int byte) {
  constexpr u32 kBias = kSame<T, i8> ? 128 : 0;
  word ^= kBias * 0x01010101;
#ifdef __CUDA_ARCH__
  const u32 bits = __byte_perm(word, 0x4b000000, 0x7650 + byte);
#else
  const u32 bits = (word >> 8 * byte & 0xff) | 0x4b000000;
#endif
  return bit_cast<f32>(bits) - (0x1p23F + kBias);
}
template <class T>
GK_DEVICE f32 byte_to_f32(T x) {
  return byte_to_f32<T>(static_cast<u8>(x), 0);
}

}  // namespace gk::gpu::device
