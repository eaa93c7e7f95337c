#include "targets/gpu/norm/partition.h"

#include <algorithm>
#include <numeric>

#include "targets/gpu/launch.h"

namespace gk::gpu::norm {
namespace {

constexpr std::int64_t kLargestCluster = 8;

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
  partition.chunk_pixels = divide_up(extents.pixels, std::max<std::int64_t>(chunks, 1));
  partition.chunks = divide_up(extents.pixels, partition.chunk_pixels);
  return partition;
}

std::int64_t vectors_per_thread(const Partition& partition) {
  return divide_up(partition.chunk_pixels, kThreads / partition.lanes);
}

}  // namespace

Partition choose_partition(const Extents& extents, const Architecture& architecture) {
  const std::int64_t room = std::int64_t{kBlocksPerMultiprocessor} * architecture.multiprocessors;

  // One launch needs many narrow slabs to fill the device.
  Partition narrow = with_chunks(slabs_of(extents, 64), extents, 1);
  const std::int64_t sets = extents.images * narrow.slabs;
  if (architecture.has_wgmma && vectors_per_thread(narrow) > kDepth) {
    narrow = with_chunks(narrow, extents, std::min(kLargestCluster, architecture.multiprocessors / sets));
  }
  if (vectors_per_thread(narrow) <= 2 * kDepth || sets >= room) return narrow;

  Partition wide = slabs_of(extents, 256);
  wide.is_one_launch = false;
  return with_chunks(wide, extents, room / (extents.images * wide.slabs));
}

}  // namespace gk::gpu::norm
