// The parameters of the kernel in depthwise.cuh. Host code includes this too.
#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device {

constexpr int kDepthwiseThreads = 128;

struct DepthwiseAxis {
  Divisor tiles;
  Divisor dilation;
  i64 element_stride;
  int extent;
  int out;
  int stride;
  int before;
};

struct DepthwiseParams {
  const void* x;
  const void* weights;  ///< Dense, with the channels innermost.
  i64 image_stride;
  DepthwiseAxis axes[3];  ///< Innermost first.
  Divisor channel_groups;
  int channels;
  int planes;  ///< The taps along the third axis.
  int threads;
};

}  // namespace gk::gpu::device
