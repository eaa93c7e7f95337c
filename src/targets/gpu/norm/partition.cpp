#include "targets/gpu/norm/partition.h"

#include <algorithm>
#include <numeric>

#include "targets/gpu/launch.h"

namespace gk::gpu::norm {
namespace {

/// For each thread. Up to this, more blocks would save less than a second launch costs.
constexpr std::int64_t kVectorsWorthALaunch = 6;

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

}  // namespace

Partition choose_partition(const Extents& extents, std::int64_t multiprocessors) {
  // One launch needs many narrow slabs to fill the device.
  const Partition narrow = slabs_of(extents, 64);
  const bool fills_device = extents.images * narrow.slabs >= multiprocessors * 3 / 4;
  if (fills_device || extents.pixels <= kVectorsWorthALaunch * narrow.rows()) return narrow;

  Partition wide = slabs_of(extents, 256);
  const std::int64_t room = std::max<std::int64_t>(multiprocessors / (extents.images * wide.slabs), 1);
  wide.chunks = std::min(room, divide_up(extents.pixels, wide.rows()));
  return wide;
}

}  // namespace gk::gpu::norm
