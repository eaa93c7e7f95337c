// Which kernels must wait for which.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace gk::gpu {

/// The memory that one kernel touches.
struct Footprint {
  std::vector<std::span<const std::byte>> reads;
  std::vector<std::span<const std::byte>> writes;
};

/// For each kernel, the earlier ones that it must directly follow. Kernels whose memory does not conflict may
/// run side by side if they are fewer than `reach` (at most 32) apart, so a reach of 1 gives a chain.
std::vector<std::vector<int>> order_kernels(std::span<const Footprint> kernels, int reach);

}  // namespace gk::gpu
