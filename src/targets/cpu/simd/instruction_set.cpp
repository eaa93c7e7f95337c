#include "targets/cpu/simd/simd.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace gk::cpu {

InstructionSet best_instruction_set() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    return InstructionSet::avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2")) {
    return InstructionSet::avx2;
  }
#endif
  return InstructionSet::baseline;
}

bool multiplies_bf16() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16") != 0;
#else
  return false;
#endif
}

bool multiplies_bytes() {
#if defined(__x86_64__)
  static const bool has_vnni = [] {
    unsigned features = 0;
    unsigned other = 0;
    __get_cpuid_count(7, 1, &features, &other, &other, &other);
    return __builtin_cpu_supports("avx512vnni") || (features & bit_AVXVNNI) != 0;
  }();
  return has_vnni;
#else
  return false;
#endif
}

std::string_view to_string(InstructionSet set) {
  if (set == InstructionSet::avx512) return "AVX-512";
  return set == InstructionSet::avx2 ? "AVX2" : "baseline";
}

}  // namespace gk::cpu
