// The parameters of the kernel in wgmma.cuh. Host code includes this too.
#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device {

/// The summed axis is taken in blocks of one swizzled row. With few channels it may have half these bytes.
constexpr int kBlockDepth = 64;  ///< In half precision.
constexpr int kBlockRowBytes = 128;
/// The epilogue takes a run of columns at a time. Four neighbouring lanes have the runs of one group.
constexpr int kRunColumns = 8;
constexpr int kRunGroupColumns = 4 * kRunColumns;
constexpr int kMaxStages = 32;
/// The copy engine steps over at most this many pixels.
constexpr int kMostStride = 8;
/// Shared memory holds this much for barriers, then the stages of A, those of B, and the partial sums sent by
/// peers.
constexpr int kBarrierBytes = 1024;
/// With this many sums in a thread, the producers form a whole warpgroup that gives up its registers, and
/// tiles are never split.
constexpr int kLargeTileSums = 96;

/// What a RowCrew needs besides its rows: before them for totals, and after them for the 64 rows of one
/// wgmma.
constexpr int kCrewTotalsBytes = 128;
constexpr int kCrewBytes = kCrewTotalsBytes + 64 * 32;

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

/// The summed axis of a convolution runs over the window's planes, rows and columns, and blocks of channels.
/// A plain product is a window of 1 by 1. Axes are {x, y, z}.
struct WindowWalk {
  int channels;  ///< Of a group.
  Divisor group_columns;
  int first_channel;
  Divisor blocks_per_tap;
  Divisor width;
  Divisor height;
  Divisor out[3];
  int stride[3];
  int dilation[3];
  int before[3];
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
  int b_is_constant;
  /// Whether all tiles have the same B, which is then copied once, to a place for each of its blocks.
  int b_stays;

  int consumers;
  /// Whether two consumers work on the halves of one tile, rather than on tiles of their own in turn.
  int stacked;
  int tile_rows;
  int a_bytes;  ///< Of a stage. Rows past the end of a short matrix may be left out.
  int stages;
  /// A cluster is either a pair of blocks side by side, each of which loads half of A for both, or `splits`
  /// blocks that each sum a stretch of one tile.
  int paired;
  Divisor splits;
  Divisor cluster_size;
  /// In place of %nclusterid, which keeps its old value when a graph's launch is given another grid.
  int clusters;
  /// A later kernel's weights, to bring into the cache.
  const u8* prefetch;
  int prefetch_bytes;  ///< For each block.
  int crew_offset;     ///< With a prologue, of its part of shared memory.
  int stash_offset;    ///< Of the shared memory for the constants of the epilogue.
  f32* moments;        ///< Or null.
};

}  // namespace gk::gpu::device
