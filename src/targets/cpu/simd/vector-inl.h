// Loads, stores and comparisons of fp32 vectors. It is included once for each instruction set.
#if defined(GK_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GK_CPU_VECTOR_INL_H
#undef GK_CPU_VECTOR_INL_H
#else
#define GK_CPU_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <concepts>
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
/// The columns of packed weights lie in panels of this many vectors.
inline constexpr int kTileVectors = kLanes == 8 || kLanes == 1 ? 2 : 4;
inline constexpr Index kPanelWidth = kTileVectors * kLanes;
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

template <std::integral T>
HWY_INLINE Vector load(const T* address) {
  const auto integers = hn::LoadU(hn::Rebind<T, decltype(kInts)>(), address);
  if constexpr (sizeof(T) == 4) {
    return hn::ConvertTo(kFloats, integers);
  } else {
    return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, integers));
  }
}

/// Truncates and saturates, with NaN as 0.
template <std::integral T>
HWY_INLINE void store(Vector value, T* address) {
  const hn::Rebind<T, decltype(kInts)> stored;
  if constexpr (sizeof(T) == 4) {
    hn::StoreU(hn::ConvertTo(kInts, hn::IfThenZeroElse(hn::IsNaN(value), value)), stored, address);
  } else {
    const Vector low = splat(std::numeric_limits<T>::min());
    const Vector high = splat(std::numeric_limits<T>::max());
    const Vector inside = hn::Min(hn::Max(hn::IfThenZeroElse(hn::IsNaN(value), value), low), high);
    hn::StoreU(hn::DemoteTo(stored, hn::ConvertTo(kInts, inside)), stored, address);
  }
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

}  // namespace gk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
