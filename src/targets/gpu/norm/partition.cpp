#include "targets/gpu/norm/partition.h"

#include <algorithm>
#include <numeric>

#include "targets/gpu/launch.h"

namespace gk::gpu::norm {
namespace {

// For each thread. Up to these, more blocks would save less than it costs to bring their sums together.
constexpr std::int64_t kVectorsWorthAnExchange = 3;
constexpr std::int64_t kVectorsWorthALaunch = 12;

/// The largest of which `count` run at once. A cluster stays within one part of the chip, and those parts
/// differ in size, so clusters of more than two cannot count on all multiprocessors.
std::int64_t cluster_size(std::int64_t count, std::int64_t multiprocessors) {
  constexpr std::int64_t kLargestCluster = 8;
  const std::int64_t small = std::min<std::int64_t>(multiprocessors / count, 2);
  return std::clamp(multiprocessors * 3 / 4 / count, small, kLargestCluster);
}

/// The narrowest slabs whose rows have `bytes`, where the channels and the block allow it.
Partition slabs_of(const Extents& extents, std::int64_t bytes) {
  const std::int64_t unit_channels = std::lcm(extents.group_channels, extents.width);
  const std::int64_t all_units = extents.groups * extents.group_channels / unit_channels;
  const std::int64_t wanted = divide_up(bytes, unit_channels * extents.element_bytes);
  const std::int64_t most_units = std::min(wanted, kThreads * extents.width / unit_channels);
  const std::int64_t slabs = divide_up(all_units, most_units);
  const std::int64_t channels = divide_up(all_units, slabs) * unit_channels;
  return {
      .slabs = slabs, .slab_groups = channels / extents.group_channels, .lanes = channels / extents.width};
}

Partition with_chunks(Partition partition, const Extents& extents, std::int64_t chunks) {
  partition.chunks = std::clamp<std::int64_t>(chunks, 1, divide_up(extents.pixels, partition.rows()));
  return partition;
}

std::int64_t vectors_per_thread(const Partition& partition, const Extents& extents) {
  return divide_up(extents.pixels, partition.rows() * partition.chunks);
}

}  // namespace

Partition choose_partition(const Extents& extents, const Architecture& architecture) {
  const std::int64_t room = architecture.multiprocessors;

  // One launch needs many narrow slabs to fill the device.
  Partition narrow = slabs_of(extents, 64);
  const std::int64_t sets = extents.images * narrow.slabs;
  if (architecture.has_wgmma && vectors_per_thread(narrow, extents) > kVectorsWorthAnExchange) {
    narrow = with_chunks(narrow, extents, cluster_size(sets, room));
  }
  if (vectors_per_thread(narrow, extents) <= kVectorsWorthALaunch || sets >= room) return narrow;

  Partition wide = slabs_of(extents, 256);
  wide.is_one_launch = false;
  return with_chunks(wide, extents, room / (extents.images * wide.slabs));
}

}  // namespace gk::gpu::norm
