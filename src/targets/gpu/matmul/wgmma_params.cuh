// The parameters of the kernel in wgmma.cuh. Host code includes this too.
#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device {

/// The summed axis is taken in blocks of one swizzled row.
constexpr int kBlockDepth = 64;
constexpr int kBlockRowBytes = 128;
constexpr int kMaxStages = 32;
/// Shared memory holds this much for barriers, then the stages, then the partial sums sent by peers.
constexpr int kBarrierBytes = 1024;

/// How clusters count through their work: by batch, by bands of rows, across a band, and down it fastest.
struct TileOrder {
  int count;
  int reversed;
  int full_bands;
  Divisor per_batch;
  Divisor inner;
  Divisor per_band;
  Divisor band_height;
  Divisor last_band_height;
};

/// The summed axis of a convolution runs over the window's rows, its columns, and blocks of channels. A plain
/// product is a window of 1 by 1. Pairs are {x, y}.
struct WindowWalk {
  int channels;
  Divisor blocks_per_tap;
  Divisor width;
  Divisor out[2];
  int stride[2];
  int dilation[2];
  int before[2];
};

struct WgmmaParams {
  TensorMap a;
  TensorMap b;
  TileOrder order;
  WindowWalk window;
  int m;
  int n;  ///< Of one part.
  int blocks;
  int is_convolution;
  /// For the outer and inner batch axes: 0 where the operand is broadcast, else 1.
  int a_batched[2];
  int b_batched[2];
  int b_is_constant;

  int consumers;
  /// Whether two consumers work on the halves of one tile, rather than on tiles of their own in turn.
  int stacked;
  int tile_rows;
  int a_bytes;  ///< Of a stage. Rows past the end of a short matrix may be left out.
  int stages;
  /// At most one of the next three is set. Two blocks side by side each load half of A for both; two blocks
  /// one above the other do so with B; `splits` blocks each sum a stretch of one tile.
  int shares_a;
  int shares_b;
  Divisor splits;
  int early_release;
  const u8* prefetch;
  int prefetch_bytes;  ///< For each block.
};

}  // namespace gk::gpu::device
