// fragments.cuh on MFMA and WMMA.
//
// These instructions give each lane part of one column. So `right` is their first operand, which makes that a
// row. The order along the depth is free, as long as both operands have the same, so a lane takes a stretch.
#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device {

constexpr int kRowLanes = kWarpSize / 16;
constexpr int kRun = 16 / kRowLanes;
constexpr int kLaneRows = 1;
constexpr int kPartMask = 16;
constexpr bool kReadsTransposed = false;
/// Reads of 16 bytes miss each other's banks.
template <class T>
constexpr int kBestDepth = kLaneDepth * sizeof(T) < 16 ? 32 : 16;

GK_DEVICE int lane_row() { return lane_index() % 16; }
GK_DEVICE int lane_part() { return lane_index() / 16; }

template <class T, int Depth = 16>
struct Fragment {
  static constexpr int kElements = kLaneDepth * Depth / 16;
  u32 words[kElements * sizeof(T) / 4];
};

template <class T, bool DepthIsContiguous, int Depth, class At>
GK_DEVICE Fragment<T, Depth> read_stretch(At at, int row) {
  constexpr int kElements = Fragment<T, Depth>::kElements;
  const int depth = lane_part() * kElements % Depth;
  if constexpr (DepthIsContiguous) {
    return load_as<Fragment<T, Depth>, alignof(Vec<T, kElements>), false>(at(row, depth));
  } else {
    Vec<T, kElements> elements;
#pragma unroll
    for (int i = 0; i < kElements; ++i) elements[i] = *at(row, depth + i);
    return bit_cast<Fragment<T, Depth>>(elements);
  }
}

template <class T, bool DepthIsContiguous, int Depth = 16, class At>
GK_DEVICE Fragment<T, Depth> read_left(At at) {
  return read_stretch<T, DepthIsContiguous, Depth>(at, lane_row());
}

/// gfx11 deals a row's sums to its two lanes in turn. Interleaving the columns gives each lane a run instead.
template <class T, bool DepthIsContiguous, int Depth = 16, class At>
GK_DEVICE Fragment<T, Depth> read_right(At at) {
  const int column = kLaneDepth == kRun ? lane_row() : lane_row() % 2 * 8 + lane_row() / 2;
  return read_stretch<T, DepthIsContiguous, Depth>(at, column);
}

template <class T, int N>
GK_DEVICE Fragment<T> as_left(const u32 (&words)[N]) {
  Fragment<T> fragment;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if constexpr (sizeof(fragment) == sizeof(words)) {
      fragment.words[i] = words[i];
    } else {
      const u32 other = shuffle_xor(words[i], kPartMask);
      fragment.words[i] = lane_part() == 0 ? words[i] : other;
      fragment.words[N + i] = lane_part() == 0 ? other : words[i];
    }
  }
  return fragment;
}

template <class T, int Depth>
GK_DEVICE void multiply(f32* sums, const Fragment<T, Depth>& left, const Fragment<T, Depth>& right) {
  constexpr int kWords = sizeof(Fragment<T>) / 4;
#pragma unroll
  for (int i = 0; i < Depth / 16; ++i)
    multiply_16x16x16<T>(sums, right.words + i * kWords, left.words + i * kWords);
}

/// LLVM would move the products past a barrier, which their operands cannot follow, and then spill those.
GK_DEVICE void settle(f32& sum) {
#ifdef __AMDGCN__
  asm volatile("" : "+v"(sum));
#endif
}

}  // namespace gk::gpu::device
