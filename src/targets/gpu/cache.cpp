#include "targets/gpu/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/mapped_file.h"

namespace gk::gpu {
namespace {

constexpr std::size_t kHashLength = 32;

void make_folders(const std::string& folder) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = folder.find('/', end + 1);
    ::mkdir(folder.substr(0, end).c_str(), 0755);  // Opening the file reports any failure that matters.
  }
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// It covers the key too, so that an entry under another's name is not taken for it.
std::string checksum(const std::string& key, std::string_view bytes) {
  return content_hash(key + content_hash(bytes));
}

}  // namespace

std::string content_hash(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string default_cache_folder() {
  if (std::string folder = variable("GRAPHKILN_CACHE"); !folder.empty()) return folder;
  if (const std::string folder = variable("XDG_CACHE_HOME"); !folder.empty()) return folder + "/graphkiln";
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/graphkiln";
}

std::optional<std::string> write_atomically(const std::string& folder, const std::string& name,
                                            std::string_view bytes) {
  static std::atomic<unsigned> writes = 0;
  make_folders(folder);
  const std::string path = folder + "/" + name;
  const std::string temporary = format("{}.{}-{}.part", path, ::getpid(), writes++);
  std::FILE* file = std::fopen(temporary.c_str(), "wbe");
  if (file == nullptr) return std::strerror(errno);
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  if (std::fclose(file) == 0 && written && std::rename(temporary.c_str(), path.c_str()) == 0)
    return std::nullopt;
  std::string cause = std::strerror(errno);
  std::remove(temporary.c_str());
  return cause;
}

std::optional<std::string> Cache::find(const std::string& key) const {
  const std::string path = folder_ + "/" + key;
  if (folder_.empty() || ::access(path.c_str(), R_OK) != 0) return std::nullopt;
  try {
    const auto file = MappedFile::open(path);
    const std::string_view entry(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
    if (entry.size() < kHashLength || !entry.starts_with(checksum(key, entry.substr(kHashLength))))
      return std::nullopt;
    return std::string(entry.substr(kHashLength));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::string> Cache::store(const std::string& key, std::string_view bytes) const {
  if (folder_.empty()) return "there is no home folder";
  return write_atomically(folder_, key, checksum(key, bytes).append(bytes));
}

}  // namespace gk::gpu
