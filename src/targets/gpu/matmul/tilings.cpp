#include "targets/gpu/matmul/tilings.h"

#include <algorithm>

#include "targets/gpu/matmul/portable_params.cuh"
#include "targets/gpu/matrix_cores.h"

namespace gk::gpu::matmul {
namespace {

std::int64_t stage_bytes(const Tiling& tiling) {
  return tiling.stages * (tiling.rows + tiling.columns) *
             (tiling.depth_bytes + (tiling.is_swizzled ? 0 : device::kPanelPaddingBytes)) +
         tiling.rows * std::int64_t{sizeof(device::WindowCorner)};
}

std::int64_t slab_bytes(const Tiling& tiling) {
  return tiling.rows / tiling.slabs * (tiling.columns * 4 + device::kTilePaddingBytes);
}

}  // namespace

std::int64_t Tiling::shared_bytes() const { return std::max(stage_bytes(*this), slab_bytes(*this)); }

std::vector<Tiling> tilings_for(const Architecture& architecture, DType type, bool has_whole_lines) {
  const int warp = architecture.warp_size;
  std::vector<Tiling> tilings;
  if (matrix_instruction(architecture, type).empty()) {
    tilings = {{64, 64, 128}, {128, 128, 256}};
  } else if (architecture.has_wmma) {
    // Its registers do not hold a warp's 64 by 64 sums beside the operands and the copies under way.
    tilings = {{64, 64, 4 * warp}, {128, 128, 8 * warp}};
  } else {
    tilings = {{64, 64, 4 * warp}, {128, 128, 4 * warp}};
    // Half precision is so quick that a square tile would wait for the cache.
    if (is_half(type))
      tilings.push_back({.rows = 128, .columns = 256, .threads = 8 * warp, .depth_bytes = 128, .speed = 1});
  }
  tilings.front().may_split = true;
  tilings.front().speed = 0.62;
  const std::int64_t room = architecture.shared_bytes_per_block;
  for (Tiling& tiling : tilings) {
    if (architecture.has_mma) tiling.stages = 3;
    if (architecture.has_mma && is_half(type) && has_whole_lines) {
      tiling.is_swizzled = true;
      tiling.depth_bytes = 128;
      if (tiling.threads < 8 * warp && 2 * stage_bytes(tiling) > room) tiling.depth_bytes /= 2;
    }
    // A block that has a multiprocessor to itself has nobody to hide its waits.
    if (tiling.is_swizzled && tiling.threads == 8 * warp && 4 * stage_bytes(tiling) <= 3 * room)
      tiling.stages = 4;
    if (architecture.has_mfma) {
      // A multiprocessor has only 64 KiB, and hides the wait for memory only with eight warps or more.
      tiling.stages = 1;
      tiling.depth_bytes = 128;
      if (tiling.threads < 8 * warp && 2 * stage_bytes(tiling) > room) tiling.depth_bytes /= 2;
    }
    if (stage_bytes(tiling) > room) tiling.depth_bytes /= 2;
    while (!tiling.may_split && slab_bytes(tiling) > stage_bytes(tiling)) tiling.slabs *= 2;
  }
  std::erase_if(tilings, [&](const Tiling& tiling) { return tiling.shared_bytes() > room; });
  return tilings;
}

}  // namespace gk::gpu::matmul
