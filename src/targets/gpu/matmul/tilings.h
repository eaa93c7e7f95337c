// The shapes in which tiled.cuh is compiled.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "targets/gpu/architecture.h"

namespace gk::gpu::matmul {

struct Tiling {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  int threads = 0;
  int depth_bytes = 64;  ///< Of one block of the summed axis.
  int stages = 2;
  int slabs = 1;  ///< The stretches of rows in which a tile passes to the epilogue.
  bool may_split = false;
  bool is_swizzled = false;  ///< See Panel.
  double speed = 0.92;       ///< On a full device, relative to the widest tile, as measured on an H100.

  std::int64_t shared_bytes() const;
};

/// From the smallest tile to the largest. `has_whole_lines` says that both operands are read along the summed
/// axis, in pieces of 16 bytes.
std::vector<Tiling> tilings_for(const Architecture& architecture, DType type, bool has_whole_lines);

}  // namespace gk::gpu::matmul
