// Hashes for tables. They are the same in every process, but too short to key a cache.
#pragma once

#include <cstdint>
#include <string_view>

namespace gk {

inline std::uint64_t mix_hash(std::uint64_t seed, std::uint64_t value) {
  const std::uint64_t mixed = (seed * 31 + value + 1) * 0x9E3779B97F4A7C15ULL;
  return mixed ^ (mixed >> 29U);
}

inline std::uint64_t hash_text(std::uint64_t seed, std::string_view text) {
  for (const char c : text) seed = mix_hash(seed, static_cast<unsigned char>(c));
  return seed;
}

}  // namespace gk
