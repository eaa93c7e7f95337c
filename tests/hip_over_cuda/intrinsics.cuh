// Stands in for src/targets/hip/device/intrinsics.cuh, whose vector types NVRTC lacks, as it is on gfx1201.
#pragma once

#include "src/targets/cuda/device/intrinsics.cuh"

#define GK_AMD

namespace gk::gpu::device {

constexpr int kLaneDepth = 8;

struct LaneSums {
  f32 values[8];
};

/// RDNA 4's layout: a line of an operand is in two lanes, 16 apart, and a lane has half a column of the sums.
template <class T>
__device__ __noinline__ LaneSums multiply_by_shuffles(LaneSums sums, uint4 a, uint4 b) {
  const auto value = [](u32 bits) {
    return kSame<T, f16> ? f16_to_f32(bits & 0xffff) : __uint_as_float(bits << 16);
  };
  const u32 left[] = {a.x, a.y, a.z, a.w};
  const u32 right[] = {b.x, b.y, b.z, b.w};
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll 1
  for (int half = 0; half < kWarpSize; half += 16) {
#pragma unroll
    for (int word = 0; word < 4; ++word) {
      const u32 y = shuffle_bits(right[word], half + lane % 16);
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const u32 x = shuffle_bits(left[word], half + lane / 16 * 8 + i);
        sums.values[i] += value(x) * value(y) + value(x >> 16) * value(y >> 16);
      }
    }
  }
  return sums;
}

template <class T>
GK_DEVICE void multiply_16x16x16(f32* d, const u32* a, const u32* b) {
  const LaneSums sums = multiply_by_shuffles<T>({{d[0], d[1], d[2], d[3], d[4], d[5], d[6], d[7]}},
                                                {a[0], a[1], a[2], a[3]}, {b[0], b[1], b[2], b[3]});
#pragma unroll
  for (int i = 0; i < 8; ++i) d[i] = sums.values[i];
}

}  // namespace gk::gpu::device
