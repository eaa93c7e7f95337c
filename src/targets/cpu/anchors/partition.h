#pragma once

#include <algorithm>

#include "targets/cpu/simd/simd.h"

namespace gk::cpu {

/// Cuts an extent into blocks that are multiples of `unit` and as alike as can be.
struct Partition {
  Index extent = 0;
  Index unit = 1;
  Index count = 1;

  Index units() const { return divide_up(extent, unit); }
  Index start(Index block) const { return std::min(units() * block / count * unit, extent); }
  Index size(Index block) const { return start(block + 1) - start(block); }
  Index largest() const { return divide_up(units(), count) * unit; }
};

}  // namespace gk::cpu
