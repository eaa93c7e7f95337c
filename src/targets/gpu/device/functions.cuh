// What printed nodes call: each ir::Fn, conversions, and accesses that a vector only partly covers.
#pragma once

#include "targets/gpu/device/eight_bit.cuh"

/// Repeats a statement for each lane `l`.
#define GK_LANES _Pragma("unroll") for (int l = 0; l < kWidth; ++l)

namespace gk::gpu::device {

template <class T>
constexpr bool kIsFloat = kSame<T, f32> || kSame<T, f64>;
template <class T>
constexpr bool kIsSigned = static_cast<T>(-1) < static_cast<T>(0);

/// The type in which arithmetic on T wraps around.
template <class T>
struct Wrapping {
  using Type = u32;
};
// clang-format off
template <> struct Wrapping<i64> { using Type = u64; };
template <> struct Wrapping<u64> { using Type = u64; };
template <> struct Wrapping<f32> { using Type = f32; };
template <> struct Wrapping<f64> { using Type = f64; };
// clang-format on

template <class T>
GK_DEVICE auto wrapping(T x) {
  return static_cast<typename Wrapping<T>::Type>(x);
}

template <class T>
GK_DEVICE T highest() {
  if constexpr (kIsFloat<T>) {
    return infinity();
  } else {
    return static_cast<T>(~0ULL >> (64 - 8 * sizeof(T) + kIsSigned<T>));
  }
}

template <class T>
GK_DEVICE T lowest() {
  if constexpr (kIsFloat<T>) {
    return -infinity();
  } else {
    return kIsSigned<T> ? static_cast<T>(-1 - highest<T>()) : T{};
  }
}

/// Rounds towards zero and sets the last bit if that was inexact, so that rounding again is as rounding once.
GK_DEVICE f32 round_to_odd(f64 x) {
  const auto nearest = static_cast<f32>(x);
  if (nearest == x || x != x) return nearest;
  return bit_cast<f32>((bit_cast<u32>(nearest) - (fabs(static_cast<f64>(nearest)) > fabs(x))) | 1U);
}

/// As Op::convert, to a stored type.
template <class To, class From>
GK_DEVICE To convert(From x) {
  if constexpr (kIsHalf<To> && !kSame<From, f32> && sizeof(From) > 2) {
    return narrow<To>(round_to_odd(static_cast<f64>(x)));
  } else if constexpr (kIsHalf<To>) {
    return narrow<To>(static_cast<f32>(x));
  } else if constexpr (kIsFloat<From> && !kIsFloat<To> && !kSame<To, bool>) {
    if (x != x) return 0;
    if (x >= static_cast<From>(highest<To>())) return highest<To>();
    return x <= static_cast<From>(lowest<To>()) ? lowest<To>() : static_cast<To>(x);
  } else if constexpr (kSame<To, f32> && (kSame<From, i8> || kSame<From, u8>)) {
    return byte_to_f32(x);
  } else {
    return static_cast<To>(x);
  }
}

template <bool Constant, class T>
GK_DEVICE T load_one(const T* address) {
  return load<1, 1, Constant>(address)[0];
}

/// N elements kept in whole words. A Vec of small ones that is loaded under a condition is taken apart at
/// once, so that the thread waits for each load before it issues the next.
template <class T, int N>
struct Packed {
  static constexpr int kPerWord = sizeof(T) < 4 && sizeof(T) * N >= 4 ? 4 / sizeof(T) : 1;
  using Unit = typename Word<sizeof(T) * kPerWord>::Type;
  Vec<Unit, N / kPerWord> words;
  GK_DEVICE T operator[](int lane) const {
    if constexpr (kPerWord == 1) {
      return bit_cast<T>(words[lane]);
    } else {
      // By a shift: through a cast, the compiler would take the words apart all the same.
      using Bits = typename Word<sizeof(T)>::Type;
      return bit_cast<T>(static_cast<Bits>(words[lane / kPerWord] >> lane % kPerWord * 8 * sizeof(T)));
    }
  }
};

/// convert<f32>(bytes[lane]).
template <class Bytes>
GK_DEVICE f32 lane_to_f32(const Bytes& bytes, int lane) {
  return byte_to_f32(bytes[lane]);
}
template <class T, int N>
GK_DEVICE f32 lane_to_f32(const Packed<T, N>& bytes, int lane) {
  if constexpr (N < 4) {
    return byte_to_f32(bytes[lane]);
  } else {
    return byte_to_f32<T>(bytes.words[lane / 4], lane % 4);
  }
}

/// As `load`, but lanes from `count` on are 0.
template <int N, int Aligned, bool Constant, class T>
GK_DEVICE Packed<T, N> load_first(const T* address, int count) {
  if (count >= N) return load_as<Packed<T, N>, alignof(Vec<T, Aligned>), Constant>(address);
  Vec<T, N> result;
#pragma unroll
  for (int i = 0; i < N; ++i) result[i] = i < count ? load_one<Constant>(address + i) : T{};
  return bit_cast<Packed<T, N>>(result);
}

template <int Aligned, class T, int N>
GK_DEVICE void store_first(T* address, const Vec<T, N>& value, int count) {
  if (count >= N) return store<Aligned>(address, value);
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < count) address[i] = value[i];
  }
}

/// Node::Kind::bind_index, which raises `flag` only if it `reports`.
template <class T, class Index>
GK_DEVICE Index checked_index(T value, Index limit, i32* flag, bool reports) {
  const auto check = [&](auto index) {
    if (kIsSigned<T> && index < 0) index += limit;
    const bool inside = index >= 0 && index < limit;
    if (reports && !inside) *flag = 1;
    return static_cast<Index>(inside ? index : 0);
  };
  if constexpr (kSame<T, i32>) {
    return check(static_cast<Index>(value));
  } else {
    return check(static_cast<i64>(value));
  }
}

/// The smallest word that can be swapped atomically and holds this many bytes.
template <int Bytes>
struct Atom {
  using Type = u32;
};
template <>
struct Atom<8> {
  using Type = u64;
};

/// Replaces an element by merge(element, value), atomically.
template <class Stored, class T, class Merge>
GK_DEVICE void merge_into(Stored* address, T value, Merge merge) {
  using Bits = typename Atom<sizeof(Stored)>::Type;
  constexpr int kUnitBytes = sizeof(Bits);
  const int position = static_cast<int>(reinterpret_cast<u64>(address) % kUnitBytes / sizeof(Stored));
  auto* word = reinterpret_cast<Bits*>(address - position);
  for (Bits seen = *word;;) {
    auto elements = bit_cast<Vec<Stored, kUnitBytes / sizeof(Stored)>>(seen);
    elements[position] = narrow<Stored>(merge(static_cast<T>(widen(elements[position])), value));
    const Bits found = compare_and_swap(word, seen, bit_cast<Bits>(elements));
    if (found == seen) return;
    seen = found;
  }
}

namespace fn {

// clang-format off
#define GK_C_FUNCTION(name, c_name)                  \
  GK_DEVICE f32 name(f32 x) { return ::c_name##f(x); } \
  GK_DEVICE f64 name(f64 x) { return ::c_name(x); }
GK_C_FUNCTION(floor, floor) GK_C_FUNCTION(ceil, ceil) GK_C_FUNCTION(round, rint) GK_C_FUNCTION(sqrt, sqrt)
GK_C_FUNCTION(rsqrt, rsqrt) GK_C_FUNCTION(log, log) GK_C_FUNCTION(erf, erf) GK_C_FUNCTION(erfc, erfc)
GK_C_FUNCTION(sin, sin) GK_C_FUNCTION(cos, cos) GK_C_FUNCTION(tan, tan)
GK_C_FUNCTION(asin, asin) GK_C_FUNCTION(acos, acos) GK_C_FUNCTION(atan, atan)
GK_C_FUNCTION(sinh, sinh) GK_C_FUNCTION(cosh, cosh) GK_C_FUNCTION(tanh, tanh)
GK_C_FUNCTION(asinh, asinh) GK_C_FUNCTION(acosh, acosh) GK_C_FUNCTION(atanh, atanh)
#undef GK_C_FUNCTION

template <class T> GK_DEVICE T add(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); }
template <class T> GK_DEVICE T sub(T a, T b) { return static_cast<T>(wrapping(a) - wrapping(b)); }
template <class T> GK_DEVICE T mul(T a, T b) { return static_cast<T>(wrapping(a) * wrapping(b)); }
template <class T> GK_DEVICE T neg(T x) { return static_cast<T>(-wrapping(x)); }
template <class T> GK_DEVICE T bit_and(T a, T b) { return static_cast<T>(a & b); }
template <class T> GK_DEVICE T bit_or(T a, T b) { return static_cast<T>(a | b); }
template <class T> GK_DEVICE T bit_xor(T a, T b) { return static_cast<T>(a ^ b); }
template <class T> GK_DEVICE T bit_not(T x) { return static_cast<T>(~x); }
template <class T> GK_DEVICE bool is_nan(T x) { return x != x; }
template <class T> GK_DEVICE bool equal(T a, T b) { return a == b; }
template <class T> GK_DEVICE bool less(T a, T b) { return a < b; }
template <class T> GK_DEVICE bool less_equal(T a, T b) { return a <= b; }
template <class T> GK_DEVICE T select(bool condition, T yes, T no) { return condition ? yes : no; }
template <class T> GK_DEVICE T min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> GK_DEVICE T max(T a, T b) { return a > b || a != a ? a : b; }
template <class T> GK_DEVICE T abs(T x) { return x < T{} ? neg(x) : x; }
template <class T> GK_DEVICE T sign(T x) { return x > T{} ? static_cast<T>(1) : x < T{} ? static_cast<T>(-1) : x; }
// clang-format on

GK_DEVICE bool bit_not(bool x) { return !x; }
GK_DEVICE f32 min(f32 a, f32 b) { return min_or_nan(a, b); }
GK_DEVICE f32 max(f32 a, f32 b) { return max_or_nan(a, b); }
GK_DEVICE f32 abs(f32 x) { return ::fabsf(x); }
GK_DEVICE f64 abs(f64 x) { return ::fabs(x); }

template <class T>
GK_DEVICE T relu(T x) {
  return max(x, T{});
}

template <class T>
GK_DEVICE T div(T a, T b) {
  if (b == 0) return 0;
  return kIsSigned<T> && b == static_cast<T>(-1) ? neg(a) : static_cast<T>(a / b);
}
GK_DEVICE f32 div(f32 a, f32 b) {
  if (!kFastMath) return a / b;
  // A last place that is off could flip a later rounding to an integer. One correction mends it, with no
  // branch.
  const f32 quotient = approximate_divide(a, b);
  const f32 correction = ::fmaf(-b, quotient, a) * approximate_reciprocal(b);
  return correction != 0 && ::fabsf(correction) < infinity() ? quotient + correction : quotient;
}
GK_DEVICE f64 div(f64 a, f64 b) { return a / b; }

template <class T>
GK_DEVICE T rem(T a, T b) {
  return b == 0 || (kIsSigned<T> && b == static_cast<T>(-1)) ? T{} : static_cast<T>(a % b);
}
GK_DEVICE f32 rem(f32 a, f32 b) { return ::fmodf(a, b); }
GK_DEVICE f64 rem(f64 a, f64 b) { return ::fmod(a, b); }

template <class T>
GK_DEVICE T pow(T base, T exponent) {
  if (exponent < T{} && base != 1 && base != static_cast<T>(-1)) return 0;
  T result = 1;
  for (auto bits = wrapping(exponent); bits != 0; bits >>= 1, base = mul(base, base)) {
    if (bits & 1) result = mul(result, base);
  }
  return result;
}
GK_DEVICE f32 pow(f32 base, f32 exponent) { return ::powf(base, exponent); }
GK_DEVICE f64 pow(f64 base, f64 exponent) { return ::pow(base, exponent); }

template <class T>
GK_DEVICE T shift_left(T a, T b) {
  return wrapping(b) >= 8 * sizeof(T) ? T{} : static_cast<T>(wrapping(a) << b);
}

template <class T>
GK_DEVICE T shift_right(T a, T b) {
  return wrapping(b) >= 8 * sizeof(T) ? static_cast<T>(a < T{} ? -1 : 0) : static_cast<T>(a >> b);
}

GK_DEVICE f32 exp(f32 x) { return kFastMath ? approximate_exp2(x * 1.44269504F) : ::expf(x); }
GK_DEVICE f64 exp(f64 x) { return ::exp(x); }

GK_DEVICE f32 sigmoid(f32 x) { return kFastMath ? approximate_reciprocal(1 + exp(-x)) : 1 / (1 + exp(-x)); }
GK_DEVICE f64 sigmoid(f64 x) { return 1 / (1 + exp(-x)); }

template <class T>
GK_DEVICE T silu(T x) {
  return x * sigmoid(x);
}

template <class T>
GK_DEVICE T gelu_tanh(T x) {
  return x * sigmoid(x * (static_cast<T>(1.5957691216057308) + static_cast<T>(0.07135481627260025) * x * x));
}

template <class T>
GK_DEVICE T gelu(T x) {
  if constexpr (kFastMath && kSame<T, f32>) {
    // A minimax fit of the normal tail's logarithm. The result is within 4e-7, and a small one within 1e-5 of
    // itself plus 1e-9.
    const f32 t = ::fminf(::fabsf(x), 12);
    const f32 high = ((3.31276267e-5F * t - 7.60033266e-4F) * t + 8.01262177e-3F) * t - 5.32416116e-2F;
    const f32 tail = approximate_exp2(((high * t - 0.45894443F) * t - 1.15113484F) * t - 1);
    return ::fmaf(-t, tail, relu(x));
  } else {
    return x * static_cast<T>(0.5) * erfc(x * static_cast<T>(-0.7071067811865476));
  }
}

}  // namespace fn
}  // namespace gk::gpu::device
