#include "targets/gpu/launch.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

namespace gk::gpu {

std::int64_t power_of_two(std::int64_t value, std::int64_t least, std::int64_t most) {
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::clamp(value, least, most))));
}

void Launch::append_bytes(const void* data, std::size_t size, std::size_t alignment) {
  const std::size_t offset = (parameters.size() + alignment - 1) / alignment * alignment;
  parameters.resize(offset + size);
  std::memcpy(parameters.data() + offset, data, size);
}

device::Divisor make_divisor(std::int64_t value) {
  // Shifting a 31-bit numerator by 31 gives 0, the quotient both by 0 and by anything larger than it.
  if (value <= 0 || value > std::numeric_limits<std::int32_t>::max()) return {value, 0, 31};
  const auto divisor = static_cast<std::uint64_t>(value);
  const auto shift = static_cast<std::uint32_t>(std::bit_width(divisor - 1));
  const std::uint64_t excess = (std::uint64_t{1} << shift) - divisor;
  return {value, static_cast<std::uint32_t>((excess << 32) / divisor + 1), shift};
}

}  // namespace gk::gpu
