#include "targets/gpu/attention/passes.h"

#include <algorithm>
#include <limits>

#include "targets/gpu/launch.h"

namespace gk::gpu::attention {
namespace {

/// Each further warpgroup hides some of the others' latency, so it costs less than the first.
std::int64_t time_of_pass(int size, const KeyTiles& key_tiles) {
  return (4 + size) * (key_tiles ? key_tiles(size) : 1);
}

/// Passes are dealt out in turn, large ones first, so the first block has the most to do.
std::int64_t time_of(const Passes& passes, std::int64_t streams, std::int64_t blocks,
                     const KeyTiles& key_tiles) {
  const std::int64_t large = divide_up(streams * passes.large, blocks);
  const std::int64_t all = divide_up(streams * (passes.large + passes.small), blocks);
  return large * time_of_pass(passes.size, key_tiles) +
         (all - large) * time_of_pass(passes.size - 1, key_tiles);
}

}  // namespace

Passes choose_passes(std::int64_t streams, std::int64_t query_tiles, int groups, std::int64_t blocks,
                     const KeyTiles& key_tiles) {
  Passes best{};
  std::int64_t best_time = std::numeric_limits<std::int64_t>::max();
  for (int size = groups; size >= 1; --size) {
    const std::int64_t most_large = divide_up(query_tiles, size);
    const std::int64_t least_large = size == 1 ? most_large : 1;
    for (std::int64_t large = most_large; large >= least_large; --large) {
      const std::int64_t left = query_tiles - large * size;
      const Passes passes{size, static_cast<int>(large),
                          static_cast<int>(left > 0 ? divide_up(left, size - 1) : 0)};
      const std::int64_t time = time_of(passes, streams, blocks, key_tiles);
      if (time < best_time) {
        best = passes;
        best_time = time;
      }
    }
  }
  return best;
}

}  // namespace gk::gpu::attention
