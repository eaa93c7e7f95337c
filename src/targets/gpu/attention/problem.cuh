// What all attention kernels share.
#pragma once

#include "targets/gpu/attention/arguments.cuh"
#include "targets/gpu/device/eight_bit.cuh"
#include "targets/gpu/device/functions.cuh"
#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device::attention {

constexpr f32 kLog2E = 1.4426950408889634F;

/// The bias type of a kernel that has none.
struct NoBias {};

/// What a kernel does to the scores besides scaling them.
template <class BiasElement, class KeyBiasElement, bool Capped, bool Windowed>
struct Scoring {
  using Bias = BiasElement;
  using KeyBias = KeyBiasElement;
  static constexpr bool kHasBias = !kSame<Bias, NoBias>;
  static constexpr bool kHasKeyBias = !kSame<KeyBias, NoBias>;
  static constexpr bool kCapped = Capped;
  static constexpr bool kWindowed = Windowed;  ///< Whether early keys are hidden.
};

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

template <class Bias>
GK_DEVICE const Bias* bias_row(const Problem& problem, int batch, int head, int query) {
  return row_of<Bias>(problem.bias, split(batch, problem.bias_batches).remainder, head, query);
}

/// One past the last key that `query` sees.
GK_DEVICE int visible_keys(const Problem& problem, int query) {
  return greater(0, problem.keys - greater(0, problem.first_to_see_end - query));
}

GK_DEVICE int first_visible_key(const Problem& problem, int query) {
  return greater(0, query - problem.last_to_see_start);
}

/// Where the tiles of keys start for the queries from `query` on. Rows of the bias stay aligned there.
template <class Scores>
GK_DEVICE int first_tile_key(const Problem& problem, int query) {
  return Scores::kWindowed ? first_visible_key(problem, query) & ~7 : 0;
}

/// A capped score over the cap, for operands of type T. The hardware's own tanh is too coarse to be
/// multiplied by a cap of 50.
template <class T>
GK_DEVICE f32 squashed(const Problem& problem, f32 product) {
  if constexpr (kSame<T, f32>) return tanh(product * problem.scale);
  const f32 growth = approximate_exp2(product * (2 * kLog2E * problem.scale));
  return fmaf(approximate_reciprocal(growth + 1.0F), -2.0F, 1.0F);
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
