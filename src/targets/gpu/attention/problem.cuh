// What all attention kernels share.
#pragma once

#include "targets/gpu/attention/arguments.cuh"
#include "targets/gpu/device/eight_bit.cuh"
#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device::attention {

constexpr f32 kLog2E = 1.4426950408889634F;

/// The bias type of a kernel that has none.
struct NoBias {};

template <class T>
GK_DEVICE T* row_of(const Operand& operand, int batch, int head, int row) {
  return static_cast<T*>(operand.data) + batch * operand.batch + head * operand.head + row * operand.row;
}

struct Quotient {
  int whole;
  int remainder;
};

GK_DEVICE Quotient split(int index, const Divisor& divisor) {
  const int whole = divide(index, divisor);
  return {whole, index - whole * static_cast<int>(divisor.value)};
}

/// One past the last key that `query` sees.
GK_DEVICE int visible_keys(const Problem& problem, int query) {
  if (!problem.causal) return problem.keys;
  return greater(0, problem.keys - greater(0, problem.queries - 1 - query));
}

/// exp(score - pivot). The difference comes first, as the lowest float times log2(e) would overflow.
GK_DEVICE f32 weight_of(f32 score, f32 pivot) {
  return approximate_exp2((score - (pivot == -infinity() ? 0.0F : pivot)) * kLog2E);
}

/// What turns a row's weighted values into its result.
GK_DEVICE f32 normaliser_of(const Problem& problem, f32 sum_of_weights) {
  return sum_of_weights == 0.0F && problem.zero_masked ? 0.0F : approximate_reciprocal(sum_of_weights);
}

/// Some of the result, as it is stored.
template <class Out, int N>
GK_DEVICE Vec<Out, N> as_result(const Problem& problem, const f32 (&values)[N]) {
  if constexpr (kSame<Out, e4m3>) {
    f32 scaled[N];
#pragma unroll
    for (int i = 0; i < N; ++i) scaled[i] = values[i] * problem.fp8_scale;
    return saturate_all<e4m3, e4m3>(scaled);
  } else {
    return narrow_all<Out>(values);
  }
}

}  // namespace gk::gpu::device::attention
