// What every kernel starts with. Besides this, kernels may use threadIdx, blockIdx, blockDim, gridDim,
// __shared__, __syncthreads, __threadfence and C's mathematical functions.
#pragma once

#include "intrinsics.cuh"  // Each compiler brings its own.

namespace gk::gpu::device {

template <class T>
constexpr bool kIsHalf = kSame<T, f16> || kSame<T, bf16>;

template <class To, class From>
GK_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

GK_DEVICE f32 infinity() { return bit_cast<f32>(0x7f800000U); }

template <class T>
GK_DEVICE constexpr T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
GK_DEVICE constexpr T greater(T a, T b) {
  return a < b ? b : a;
}

/// Rounds down. Dividing by 0 gives 0.
template <class T>
GK_DEVICE T floor_divide(T a, T b) {
  if (b == 0) return 0;
  const T quotient = a / b;
  return quotient - static_cast<T>(quotient * b != a && (a < 0) != (b < 0));
}

/// Likewise, where neither is negative.
GK_DEVICE i32 divide(i32 numerator, const Divisor& divisor) {
  return static_cast<i32>((multiply_high(numerator, divisor.multiplier) + numerator) >> divisor.shift);
}
GK_DEVICE i64 divide(i64 numerator, const Divisor& divisor) { return floor_divide(numerator, divisor.value); }

/// Likewise, for a numerator of either sign.
GK_DEVICE i32 floor_divide(i32 numerator, const Divisor& divisor) {
  const i32 sign = numerator >> 31;
  return divisor.value == 0 ? 0 : divide(numerator ^ sign, divisor) ^ sign;
}
GK_DEVICE i64 floor_divide(i64 numerator, const Divisor& divisor) { return divide(numerator, divisor); }

// Between stored values and those that arithmetic is done on.

template <class T>
GK_DEVICE T widen(T x) {
  return x;
}
GK_DEVICE f32 widen(f16 x) { return f16_to_f32(x.bits); }
GK_DEVICE f32 widen(bf16 x) { return bit_cast<f32>(static_cast<u32>(x.bits) << 16); }

/// Two values rounded to the half type T, the first in the low bits.
template <class T>
GK_DEVICE u32 pack(f32 low, f32 high) {
  return kSame<T, f16> ? pack_f16(low, high) : pack_bf16(low, high);
}

template <class T, class From>
GK_DEVICE T narrow(From x) {
  if constexpr (kIsHalf<T>) {
    return T{static_cast<u16>(pack<T>(x, 0.0F))};
  } else {
    return static_cast<T>(x);
  }
}

/// N elements, aligned so that they move in as few accesses as can be. N is a power of two.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vec {
  T lanes[N];
  GK_DEVICE T& operator[](int lane) { return lanes[lane]; }
  GK_DEVICE const T& operator[](int lane) const { return lanes[lane]; }
};

template <class T, class From, int N>
GK_DEVICE Vec<T, N> narrow_all(const From (&values)[N]) {
  if constexpr (kIsHalf<T> && N % 2 == 0) {
    Vec<u32, N / 2> pairs;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) pairs[i] = pack<T>(values[2 * i], values[2 * i + 1]);
    return bit_cast<Vec<T, N>>(pairs);
  } else {
    Vec<T, N> result;
#pragma unroll
    for (int i = 0; i < N; ++i) result[i] = narrow<T>(values[i]);
    return result;
  }
}

/// Reads in pieces of Alignment bytes. Constant says that no kernel writes them.
template <class Result, int Alignment, bool Constant>
GK_DEVICE Result load_as(const void* address) {
  using Piece = typename Word<Alignment>::Type;
  Piece pieces[sizeof(Result) / Alignment];
#pragma unroll
  for (int i = 0; i < sizeof(Result) / Alignment; ++i) {
    const Piece* piece = static_cast<const Piece*>(address) + i;
    pieces[i] = Constant ? load_constant(piece) : *piece;
  }
  return bit_cast<Result>(pieces);
}

/// N elements from an address that is a multiple of Aligned elements.
template <int N, int Aligned = N, bool Constant = false, class T>
GK_DEVICE Vec<T, N> load(const T* address) {
  return load_as<Vec<T, N>, alignof(Vec<T, Aligned>), Constant>(address);
}

/// The address is a multiple of Aligned elements, or of N if that is 0.
template <int Aligned = 0, class T, int N>
GK_DEVICE void store(T* address, const Vec<T, N>& value) {
  using Piece = typename Word<alignof(Vec < T, Aligned == 0 ? N : Aligned >)>::Type;
  constexpr int kCount = sizeof(T) * N / sizeof(Piece);
  const auto pieces = bit_cast<Vec<Piece, kCount>>(value);
#pragma unroll
  for (int i = 0; i < kCount; ++i) reinterpret_cast<Piece*>(address)[i] = pieces[i];
}

// Exchanges in a warp, all of whose threads must take part.

/// In a block whose width is a multiple of a warp.
GK_DEVICE int lane_index() { return static_cast<int>(threadIdx.x % kWarpSize); }

template <class T>
GK_DEVICE T shuffle_xor(T value, int mask) {
  if constexpr (sizeof(T) == 8) {
    const auto halves = bit_cast<Vec<u32, 2>>(value);
    return bit_cast<T>(Vec<u32, 2>{{shuffle_xor_bits(halves[0], mask), shuffle_xor_bits(halves[1], mask)}});
  } else if constexpr (sizeof(T) == 4) {
    return bit_cast<T>(shuffle_xor_bits(bit_cast<u32>(value), mask));
  } else {
    return static_cast<T>(shuffle_xor_bits(static_cast<u32>(value), mask));
  }
}

/// The 32-bit value of another lane.
template <class T>
GK_DEVICE T shuffle(T value, int lane) {
  return bit_cast<T>(shuffle_bits(bit_cast<u32>(value), lane));
}

/// The sum over each group of Lanes neighbours, in all of them.
template <int Lanes = kWarpSize>
GK_DEVICE f32 warp_sum(f32 value) {
#pragma unroll
  for (int mask = Lanes / 2; mask > 0; mask /= 2) value += shuffle_xor(value, mask);
  return value;
}

/// Likewise the largest value, ignoring NaN.
template <int Lanes = kWarpSize>
GK_DEVICE f32 warp_max(f32 value) {
#pragma unroll
  for (int mask = Lanes / 2; mask > 0; mask /= 2) value = fmaxf(value, shuffle_xor(value, mask));
  return value;
}

/// Counts the calling block in, and tells all its threads whether it is the last of `blocks`. If so, the
/// counter is back at 0 and load_coherent sees what the other blocks wrote. Every thread must call it.
GK_DEVICE bool is_last_block(u32* counter, u32 blocks) {
  __threadfence();
  __syncthreads();
  bool last = false;
  if (threadIdx.x == 0 && threadIdx.y == 0 && threadIdx.z == 0) {
    last = atomic_add(counter, 1U) == blocks - 1;
    if (last) *counter = 0;
    __threadfence();
  }
  return any_in_block(last);
}

}  // namespace gk::gpu::device
