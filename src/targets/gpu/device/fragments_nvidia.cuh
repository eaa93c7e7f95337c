// fragments.cuh on mma.sync.
#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device {

constexpr int kRun = 2;
constexpr int kLaneRows = 2;
constexpr int kRowLanes = 4;
constexpr int kPartMask = 1;
constexpr bool kReadsTransposed = true;
template <class T>
constexpr int kBestDepth = 16;

GK_DEVICE int lane_row() { return lane_index() / 4; }
GK_DEVICE int lane_part() { return lane_index() % 4; }

template <class T, int Depth = 16>
struct Fragment {
  static_assert(Depth == 16);
  u32 quarters[4];
};

/// Each eight lanes name the lines of the quarter at `row` and `depth`.
template <class T, bool DepthIsContiguous, class At>
GK_DEVICE Fragment<T> read_quarters(At at, int row, int depth) {
  const int line = lane_index() % 8;
  Fragment<T> fragment;
  load_matrices<!DepthIsContiguous>(fragment.quarters,
                                    DepthIsContiguous ? at(row + line, depth) : at(row, depth + line));
  return fragment;
}

template <class T, bool DepthIsContiguous, int Depth = 16, class At>
GK_DEVICE Fragment<T, Depth> read_left(At at) {
  return read_quarters<T, DepthIsContiguous>(at, lane_index() / 8 % 2 * 8, lane_index() / 16 * 8);
}

template <class T, bool DepthIsContiguous, int Depth = 16, class At>
GK_DEVICE Fragment<T, Depth> read_right(At at) {
  return read_quarters<T, DepthIsContiguous>(at, lane_index() / 16 * 8, lane_index() / 8 % 2 * 8);
}

template <class T>
GK_DEVICE Fragment<T> as_left(const u32 (&words)[4]) {
  return {{words[0], words[1], words[2], words[3]}};
}

template <class T>
GK_DEVICE void multiply(f32* sums, const Fragment<T>& left, const Fragment<T>& right) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    f32 c[4] = {sums[4 * half], sums[4 * half + 1], sums[4 * half + 2], sums[4 * half + 3]};
    mma_16x8x16<T>(c, left.quarters, right.quarters[2 * half], right.quarters[2 * half + 1]);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[4 * half + i] = c[i];
  }
}

GK_DEVICE void settle(f32& /*sum*/) {}

}  // namespace gk::gpu::device
