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

  /// Every lane must call it. While a lane has several sums, each step halves them.
  GK_DEVICE void exchange() {
#pragma unroll
    for (int step = 0; step < 3; ++step) {
      const int half = kSums >> (step + 1);
      if (half == 0) sums_[0] += shuffle_xor(sums_[0], 4 << step);
#pragma unroll
      for (int i = 0; i < half; ++i) {
        // A choice between two elements would move the array to local memory.
        const f32 low = sums_[i];
        const f32 high = sums_[i + half];
        sums_[i] = (is_upper(step) ? high : low) + shuffle_xor(is_upper(step) ? low : high, 4 << step);
      }
    }
  }

  /// After that, some lanes have one of the run's sums each, for this place among them.
  static GK_DEVICE bool has_total() { return threadIdx.x % kWarpSize < 4 * kSums; }
  GK_DEVICE f32 total() const { return sums_[0]; }
  static GK_DEVICE int place() {
    return (is_upper(0) ? kSums / 2 : 0) + (is_upper(1) ? kSums / 4 : 0) + (is_upper(2) ? kSums / 8 : 0);
  }

 private:
  static constexpr int kSums = 2 * 8 / Columns;

  static GK_DEVICE bool is_upper(int step) { return (threadIdx.x & 4 << step) != 0; }

  f32 sums_[kSums] = {};
};

}  // namespace gk::gpu::device
