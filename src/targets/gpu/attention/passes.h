// How the Hopper kernel's work is spread over its persistent blocks.
#pragma once

#include <cstdint>
#include <functional>

namespace gk::gpu::attention {

/// How the queries of a head are cut up. A pass gives a tile of queries each to some of a block's warpgroups.
/// Mixing two sizes of pass lets all blocks end at about the same time.
struct Passes {
  int size = 1;   ///< Warpgroups at work in a large pass. A small one has one fewer.
  int large = 0;  ///< For each head.
  int small = 0;
};

/// The tiles of keys that a pass of this size goes through.
using KeyTiles = std::function<std::int64_t(int size)>;

/// The passes over each of `streams` runs of `query_tiles` that end soonest on this many blocks of `groups`
/// warpgroups. They cover all tiles, and none is empty. `key_tiles` is needed only if larger passes see more.
Passes choose_passes(std::int64_t streams, std::int64_t query_tiles, int groups, std::int64_t blocks,
                     const KeyTiles& key_tiles = {});

}  // namespace gk::gpu::attention
