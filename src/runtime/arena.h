#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace gk::runtime {

/// Memory that is needed from one step to another, both included.
struct Lifetime {
  std::size_t bytes = 0;
  std::size_t first = 0;
  std::size_t last = 0;
};

struct ArenaLayout {
  std::vector<std::size_t> offsets;  ///< For each lifetime, a multiple of 256.
  std::size_t bytes = 0;
};

/// Places blocks so that two overlap only if their lifetimes do not.
ArenaLayout plan_arena(std::span<const Lifetime> blocks);

}  // namespace gk::runtime
