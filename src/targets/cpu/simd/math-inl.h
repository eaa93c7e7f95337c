// Elementary functions on fp32 vectors, good to a few units in the last place over the whole range. It is
// included once for each instruction set.
#if defined(GK_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GK_CPU_MATH_INL_H
#undef GK_CPU_MATH_INL_H
#else
#define GK_CPU_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>

#include "targets/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gk::cpu::HWY_NAMESPACE {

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

HWY_NOINLINE inline Vector lane_by_lane(float (*function)(float), Vector x) {
  float lanes[kLanes];
  store(x, lanes);
  for (float& lane : lanes) lane = function(lane);
  return load(lanes);
}

HWY_INLINE bool all_between(Vector x, float low, float high) {
  return hn::AllTrue(kFloats, hn::And(x >= splat(low), x <= splat(high)));
}

// Highway's functions hold only in these ranges.
HWY_INLINE Vector log(Vector x) {
  return all_between(x, 1e-37F, 1e38F) ? hn::Log(kFloats, x) : lane_by_lane(logf, x);
}
HWY_INLINE Vector sin(Vector x) {
  return all_between(x, -39000, 39000) ? hn::Sin(kFloats, x) : lane_by_lane(sinf, x);
}
HWY_INLINE Vector cos(Vector x) {
  return all_between(x, -39000, 39000) ? hn::Cos(kFloats, x) : lane_by_lane(cosf, x);
}

}  // namespace gk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
