#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device {

/// N floats of type T, kept as whole words while they are on their way from memory. Of a Vec that is loaded
/// under a condition, the compiler would take apart the halves at once, and so wait for each load in turn.
template <class T, int N>
struct Packed {
  using Bits = typename Word<alignof(Vec<T, N>)>::Type;
  static constexpr int kCount = sizeof(T) * N / sizeof(Bits);
  Bits bits[kCount];

  /// Past the first-level cache. The address is aligned as a Vec.
  GK_DEVICE void load(const T* address) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) bits[i] = load_coherent(reinterpret_cast<const Bits*>(address) + i);
  }

  GK_DEVICE f32 operator[](int lane) const {
    if constexpr (kIsHalf<T> && N > 1) {
      const u32 word = bit_cast<Vec<u32, N / 2>>(bits)[lane / 2];
      return widen(T{static_cast<u16>(word >> lane % 2 * 16)});
    } else {
      return widen(bit_cast<Vec<T, N>>(bits)[lane]);
    }
  }
};

}  // namespace gk::gpu::device
