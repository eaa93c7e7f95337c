// kir::Moments, from the results that a warp has in its registers.
#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device {

/// Over 16 rows and runs of 8 columns. Lanes that are 4 apart have the same run, in two rows each.
template <int Columns>
class RunMoments {
 public:
  template <class T>
  GK_DEVICE void add(const Vec<T, 8>& run) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const f32 value = widen(run[i]);
      sums_[i / Columns * 2] += value;
      sums_[i / Columns * 2 + 1] = fmaf(value, value, sums_[i / Columns * 2 + 1]);
    }
  }

  /// Every lane must call it. While a lane has several sums, each exchange halves them.
  GK_DEVICE void write(f32* moments_of_run, bool exists) {
    const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
    int place = 0;
#pragma unroll
    for (int step = 0; step < 3; ++step) {
      const int half = kSums >> (step + 1);
      const bool upper = (lane & 4 << step) != 0;
      if (half == 0) sums_[0] += shuffle_xor(sums_[0], 4 << step);
#pragma unroll
      for (int i = 0; i < half; ++i) {
        const f32 received = shuffle_xor(upper ? sums_[i] : sums_[i + half], 4 << step);
        sums_[i] = (upper ? sums_[i + half] : sums_[i]) + received;
      }
      place += upper ? half : 0;
    }
    if (exists && lane < 4 * kSums) moments_of_run[place] = sums_[0];
  }

 private:
  static constexpr int kSums = 2 * 8 / Columns;
  f32 sums_[kSums] = {};
};

}  // namespace gk::gpu::device
