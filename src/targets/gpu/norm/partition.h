// How a group norm is cut into blocks.
#pragma once

#include <cstdint>

namespace gk::gpu::norm {

/// One block takes a multiprocessor's registers. Smaller ones would pile up on those that come free first.
inline constexpr int kThreads = 512;
inline constexpr int kDepth = 8;  ///< The vectors that a thread holds at once.

/// None is 0. A group has at most kThreads channels.
struct Extents {
  std::int64_t images = 1;
  std::int64_t pixels = 1;
  std::int64_t groups = 1;
  std::int64_t group_channels = 1;
  std::int64_t width = 1;  ///< The channels in a vector, which divides their number.
  std::int64_t element_bytes = 1;
};

/// The channels of an image are cut into slabs of whole groups and vectors, and its pixels into chunks. None
/// is empty.
struct Partition {
  std::int64_t slabs = 1;
  std::int64_t slab_groups = 1;
  std::int64_t lanes = 1;  ///< The vectors across a slab.
  std::int64_t chunks = 1;

  bool is_one_launch() const { return chunks == 1; }
  /// The pixels that a block reads at once.
  std::int64_t rows() const { return kThreads / lanes; }
};

Partition choose_partition(const Extents& extents, std::int64_t multiprocessors);

}  // namespace gk::gpu::norm
