// Loads, stores and elementary functions on fp32 vectors. It is included once for each instruction set.
#if defined(GK_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GK_CPU_VECTOR_INL_H
#undef GK_CPU_VECTOR_INL_H
#else
#define GK_CPU_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "targets/cpu/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace gk::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kFloats;
inline constexpr hn::RebindToSigned<hn::ScalableTag<float>> kInts;
inline constexpr hn::RebindToUnsigned<hn::ScalableTag<float>> kBits;
inline constexpr Index kLanes = hn::MaxLanes(kFloats);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
using Vector = hn::Vec<hn::ScalableTag<float>>;

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

HWY_INLINE Vector load(const float* address) { return hn::LoadU(kFloats, address); }
HWY_INLINE void store(Vector value, float* address) { hn::StoreU(value, kFloats, address); }

HWY_INLINE Vector load(const hwy::bfloat16_t* address) {
  const hn::Rebind<std::uint16_t, decltype(kBits)> halves;
  const auto bits = hn::LoadU(halves, reinterpret_cast<const std::uint16_t*>(address));
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(hn::PromoteTo(kBits, bits)));
}

/// Highway's own conversion truncates.
HWY_INLINE void store(Vector value, hwy::bfloat16_t* address) {
  const auto bits = hn::BitCast(kBits, value);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kBits, 1));
  const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(kBits, 0x7FFF)));
  const auto quiet = hn::Or(bits, hn::Set(kBits, 0x400000));
  const auto chosen = hn::IfThenElse(hn::RebindMask(kBits, hn::IsNaN(value)), quiet, rounded);
  const hn::Rebind<std::uint16_t, decltype(kBits)> halves;
  hn::StoreU(hn::DemoteTo(halves, hn::BitCast(kInts, hn::ShiftRight<16>(chosen))), halves,
             reinterpret_cast<std::uint16_t*>(address));
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2

HWY_INLINE Vector load(const hwy::float16_t* address) {
  return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<hwy::float16_t, decltype(kFloats)>(), address));
}
HWY_INLINE void store(Vector value, hwy::float16_t* address) {
  const hn::Rebind<hwy::float16_t, decltype(kFloats)> halves;
  hn::StoreU(hn::DemoteTo(halves, value), halves, address);
}
HWY_INLINE Vector load_first(const float* address, Index count) {
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, address);
}
HWY_INLINE void store_first(Vector value, float* address, Index count) {
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, address);
}

#else  // Highway's emulation of fp16 knows no infinity, NaN or rounding.

HWY_INLINE Vector load(const hwy::float16_t* address) {
  float lanes[kLanes];
  for (Index lane = 0; lane < kLanes; ++lane) {
    lanes[lane] =
        static_cast<float>(load_double(DType::f16, reinterpret_cast<const std::byte*>(address + lane)));
  }
  return load(lanes);
}
HWY_INLINE void store(Vector value, hwy::float16_t* address) {
  float lanes[kLanes];
  store(value, lanes);
  for (Index lane = 0; lane < kLanes; ++lane) {
    store_double(DType::f16, reinterpret_cast<std::byte*>(address + lane), lanes[lane]);
  }
}

#endif

/// These touch only `count` elements. The other lanes are read as 0.
template <class T>
HWY_NOINLINE Vector load_first(const T* address, Index count) {
  T lanes[kLanes] = {};
  std::memcpy(lanes, address, count * sizeof(T));
  return load(lanes);
}
template <class T>
HWY_NOINLINE void store_first(Vector value, T* address, Index count) {
  T lanes[kLanes];
  store(value, lanes);
  std::memcpy(address, lanes, count * sizeof(T));
}

HWY_INLINE float sum_of_lanes(Vector value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

/// These pass NaN on.
HWY_INLINE Vector lesser(Vector a, Vector b) { return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b); }
HWY_INLINE Vector greater(Vector a, Vector b) { return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b); }
HWY_INLINE Vector relu(Vector x) { return hn::IfThenZeroElse(x < splat(0), x); }

/// Coefficients run from the highest power down.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// e^x as mantissa * 2^exponent, for |x| under a few hundred.
HWY_INLINE Vector exp_mantissa(Vector x, hn::Vec<decltype(kInts)>& exponent) {
  // Adding this rounds to an integer, and leaves that in the low bits.
  const Vector shifter = splat(0x1.8p23F);
  const Vector shifted = hn::MulAdd(x, splat(1.44269504F), shifter);
  const Vector whole = shifted - shifter;
  exponent = hn::BitCast(kInts, shifted) - hn::BitCast(kInts, shifter);
  // ln 2 is in two parts, the first so short that its product is exact.
  const Vector rest = hn::MulAdd(whole, splat(-0x1.7f7d1cp-20F), hn::MulAdd(whole, splat(-0x1.62e4p-1F), x));
  return polynomial(rest, 0.00139504707F, 0.00836888108F, 0.0416662062F, 0.166665189F, 0.5F, 1.0F, 1.0F);
}

HWY_INLINE Vector power_of_two(hn::Vec<decltype(kInts)> exponent) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(exponent + hn::Set(kInts, 127)));
}

/// e^x for x from -87 to 88, where the result is a normal number.
HWY_INLINE Vector exp_in_range(Vector x) {
  auto exponent = hn::Zero(kInts);
  const Vector mantissa = exp_mantissa(x, exponent);
  return mantissa * power_of_two(exponent);
}

HWY_INLINE Vector exp(Vector x) {
  const Vector low = splat(-104);
  const Vector high = splat(89);
  auto exponent = hn::Zero(kInts);
  const auto vanishes = x < low;
  const Vector mantissa =
      exp_mantissa(hn::IfThenZeroElse(vanishes, hn::IfThenElse(x > high, high, x)), exponent);
  // Two factors reach both the subnormal numbers and infinity.
  const auto half = hn::ShiftRight<1>(exponent);
  return hn::IfThenZeroElse(vanishes, mantissa * power_of_two(half) * power_of_two(exponent - half));
}

HWY_INLINE Vector sigmoid(Vector x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }
HWY_INLINE Vector silu(Vector x) { return x / (splat(1) + exp(hn::Neg(x))); }

HWY_INLINE Vector tanh(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector square = x * x;
  const Vector near_zero = size * polynomial(square, -0.00591061807F, 0.0208098067F, -0.0537881328F,
                                             0.133319776F, -0.333333001F, 1.0F);
  const Vector far = splat(1) - splat(2) / (exp_in_range(hn::Min(size + size, splat(40))) + splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(size > splat(0.6F), far, near_zero), x);
}

/// The chance that a standard normal value exceeds t >= 0.
HWY_INLINE Vector normal_tail(Vector t) {
  const Vector limit = splat(6);
  const Vector logarithm = polynomial(hn::Min(t, limit), -1.63228397e-08F, 4.97302921e-07F, -6.50350294e-06F,
                                      4.62999466e-05F, -0.00016973051F, -5.22763046e-05F, 0.00488191191F,
                                      -0.0363965732F, -0.318291419F, -0.797886702F, -0.69314714F);
  return hn::IfThenZeroElse(t > limit, exp_in_range(logarithm));
}

HWY_INLINE Vector erf(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector near_zero = size * polynomial(x * x, 7.88911955e-05F, -0.000802084128F, 0.00518953534F,
                                             -0.0268544446F, 0.112836002F, -0.376126271F, 1.12837917F);
  const Vector far = hn::NegMulAdd(splat(2), normal_tail(size * splat(1.41421356F)), splat(1));
  return hn::CopySignToAbs(hn::IfThenElse(size > splat(1), far, near_zero), x);
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector tail = normal_tail(hn::Abs(x));
  return x * hn::IfThenElse(x > splat(0), splat(1) - tail, tail);
}

/// (1 + tanh(u)) / 2 is sigmoid(2u).
HWY_INLINE Vector gelu_tanh(Vector x) {
  return x / (splat(1) + exp(x * polynomial(x * x, -0.0713548163F, -1.59576912F)));
}

}  // namespace gk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
