#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/content_hash.h"

namespace gk::gpu {

using gk::content_hash;

/// $GRAPHKILN_CACHE, or graphkiln's folder in the user's cache; empty if the user has none.
std::string default_cache_folder();

/// In bytes: $GRAPHKILN_CACHE_SIZE, which is in mebibytes, or else 1 GiB.
std::uint64_t cache_size_limit();

/// Writes a whole file or nothing, even while other processes do the same, and makes its folder if need be.
/// Returns the cause of a failure.
std::optional<std::string> write_atomically(const std::string& folder, const std::string& name,
                                            std::string_view bytes);

/// Bytes kept on disk between processes. It is only ever an aid: a damaged entry is a missing one.
class Cache {
 public:
  /// With an empty folder it keeps nothing.
  explicit Cache(std::string folder) : folder_(std::move(folder)) {}

  std::optional<std::string> find(const std::string& key) const;
  /// Returns the cause of a failure.
  std::optional<std::string> store(const std::string& key, std::string_view bytes) const;
  /// If the entries take more than `limit` bytes, removes those unused for longest. Other files are left
  /// alone.
  void trim(std::uint64_t limit) const;
  const std::string& folder() const { return folder_; }

 private:
  std::string folder_;
};

}  // namespace gk::gpu
