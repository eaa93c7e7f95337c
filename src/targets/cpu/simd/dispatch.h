// Include this before any of Highway's headers. Highway's own dispatch would need its library.
#pragma once

#include "targets/cpu/simd/simd.h"

// Each target costs build time, and arrays of vectors need a fixed vector size.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)

/// Unrolls a loop over an array of vectors, so that the array can stay in registers.
#define GK_UNROLL _Pragma("GCC unroll 8")

/// The per-target object NAME for an InstructionSet.
#define GK_FOR_INSTRUCTION_SET(set, NAME) \
  ::gk::cpu::choose(set, HWY_STATIC_DISPATCH(NAME), HWY_CHOOSE_AVX2(NAME), HWY_CHOOSE_AVX3(NAME))

namespace gk::cpu {

template <class T, class Avx2, class Avx512>
const T& choose(InstructionSet set, const T& baseline, Avx2 avx2, Avx512 avx512) {
  const T* best = nullptr;
  if (set == InstructionSet::avx2) best = avx2;
  if (set == InstructionSet::avx512) best = avx512;
  return best != nullptr ? *best : baseline;
}

}  // namespace gk::cpu
