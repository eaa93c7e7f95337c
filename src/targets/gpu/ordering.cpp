#include "targets/gpu/ordering.h"

#include <algorithm>
#include <cstdint>
#include <functional>

namespace gk::gpu {
namespace {

using Ranges = std::vector<std::span<const std::byte>>;

bool overlap(const Ranges& first, const Ranges& second) {
  constexpr std::less<const std::byte*> kBefore;
  return std::any_of(first.begin(), first.end(), [&](auto a) {
    return std::any_of(second.begin(), second.end(), [&](auto b) {
      return !a.empty() && !b.empty() && kBefore(a.data(), b.data() + b.size()) &&
             kBefore(b.data(), a.data() + a.size());
    });
  });
}

bool conflict(const Footprint& a, const Footprint& b) {
  return overlap(a.writes, b.reads) || overlap(a.reads, b.writes) || overlap(a.writes, b.writes);
}

}  // namespace

std::vector<std::vector<int>> order_kernels(std::span<const Footprint> kernels, int reach) {
  std::vector<std::vector<int>> after(kernels.size());
  // Bit d says that the kernel d places back is known to end first. Any kernel two reaches back does.
  std::vector<std::uint64_t> ancestors(kernels.size());
  for (int kernel = 0; kernel < kernels.size(); ++kernel) {
    for (int distance = 1; distance < 2 * reach && distance <= kernel; ++distance) {
      const int earlier = kernel - distance;
      if ((ancestors[kernel] >> distance & 1) != 0) continue;
      if (distance < reach && !conflict(kernels[earlier], kernels[kernel])) continue;
      after[kernel].push_back(earlier);
      ancestors[kernel] |= (ancestors[earlier] | 1) << distance;
    }
  }
  return after;
}

}  // namespace gk::gpu
