// What the host passes to the group norm kernel.
#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device::group_norm {

/// Sums over some values. In fp64, their variance survives a large mean.
struct alignas(16) Sums {
  f64 plain;
  f64 squared;
};

enum class Phase : int {
  whole,       ///< There is one chunk, so one launch does everything.
  statistics,  ///< The first of two launches.
  normalise,
};

/// A block takes a slab of whole groups of channels, and a chunk of one image's pixels. Its threads form
/// `rows` rows of `lanes`, each with a vector of channels. The chunks interleave, `rows` pixels at a time.
struct Args {
  const void* x;
  Sums* partials;      ///< [image, slab, group of the slab, chunk], between two launches.
  const f32* moments;  ///< kir::Moments of x, or null.
  i64 image_stride;
  f64 share;  ///< One over the number of values in a group.
  Divisor chunks;
  Divisor slabs;
  Divisor lanes;
  Divisor group_channels;
  int pixel_stride;
  int pixels;
  int channels;
  int pixel_step;  ///< The rows of all chunks together.
  int slab_groups;
  int rows;
  int last_batch;       ///< From a thread's first pixel to its last batch of them.
  int team_bits;        ///< A team of 2 ^ team_bits lanes adds up a group over the block's threads.
  int chunk_team_bits;  ///< Likewise over the chunks.
  f32 epsilon;
  Phase phase;
};

}  // namespace gk::gpu::device::group_norm
