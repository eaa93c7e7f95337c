// The parameters of the kernels in tiled.cuh and matvec.cuh. Host code includes this too.
#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device {

/// Rows in shared memory are this much longer than their contents, which spreads them over the banks.
constexpr int kPanelPaddingBytes = 16;
constexpr int kTilePaddingBytes = 32;

constexpr int kMatvecRows = 4;
constexpr int kMatvecThreads = 128;

/// Matrices of rows by depth. One of the two axes is contiguous, and `stride` is that of the other.
struct StridedMatrices {
  const void* data;
  i64 stride;
  i64 batch_strides[2];
};

struct WindowAxis {
  Divisor out;
  Divisor taps;
  i64 element_stride;
  int extent;
  int stride;
  int dilation;
  int before;
};

/// Where the window of one output pixel starts, perhaps outside the image.
struct alignas(16) WindowCorner {
  i64 offset;
  int at[3];
};

struct PortableParams {
  StridedMatrices
      a;  ///< For a convolution, `stride` is that of images and the inner batch axis is the group.
  StridedMatrices b;
  int m;
  int n;  ///< Of one part and one group.
  int k;
  Divisor inner;
  Divisor tiles_down;
  Divisor tiles_across;
  /// The grid's y splits the summed axis into stretches of this many blocks.
  int blocks_per_split;
  f32* partial_sums;
  u32* counters;

  Divisor channels;
  WindowAxis axes[3];  ///< Innermost first.
};

}  // namespace gk::gpu::device
