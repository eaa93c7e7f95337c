#include "targets/gpu/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <ctime>
#include <vector>

#include "base/atomic_file.h"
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

bool is_entry(std::string_view name) {
  const std::string_view kind =
      name.substr(std::min(name.find_first_not_of("0123456789abcdef"), name.size()));
  return name.size() == kHashLength + kind.size() &&
         (kind == ".kernel" || kind == ".binary" || kind == ".tuned");
}

/// What a writer left behind when it was killed.
bool is_abandoned(std::string_view name, const struct stat& status) {
  constexpr std::time_t kHour = 3600;
  return name.starts_with(".graphkiln-") && name.ends_with(".part") &&
         std::time(nullptr) - status.st_mtime > kHour;
}

}  // namespace

std::uint64_t cache_size_limit() {
  const std::string text = variable("GRAPHKILN_CACHE_SIZE");
  std::uint32_t mebibytes = 1024;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  if (!text.empty() && (error != std::errc() || end != text.data() + text.size())) {
    fail(ErrorKind::invalid_input, "GRAPHKILN_CACHE_SIZE must be a whole number of mebibytes, but is {}",
         quote(text));
  }
  return std::uint64_t{mebibytes} << 20U;
}

std::string default_cache_folder() {
  if (std::string folder = variable("GRAPHKILN_CACHE"); !folder.empty()) return folder;
  if (const std::string folder = variable("XDG_CACHE_HOME"); !folder.empty()) return folder + "/graphkiln";
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/graphkiln";
}

std::optional<std::string> write_atomically(const std::string& folder, const std::string& name,
                                            std::string_view bytes) {
  make_folders(folder);
  try {
    AtomicFile file(folder + "/" + name);
    file.write(bytes);
    file.commit(false);
    return std::nullopt;
  } catch (const Error& error) {
    const std::string message = error.what();
    return message.substr(message.rfind(": ") + 2);
  }
}

std::optional<std::string> Cache::find(const std::string& key) const {
  const std::string path = folder_ + "/" + key;
  if (folder_.empty() || ::access(path.c_str(), R_OK) != 0) return std::nullopt;
  try {
    const auto file = MappedFile::open(path);
    const std::string_view entry(reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size());
    if (entry.size() < kHashLength || !entry.starts_with(checksum(key, entry.substr(kHashLength))))
      return std::nullopt;
    ::utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // Its time is that of its last use.
    return std::string(entry.substr(kHashLength));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::string> Cache::store(const std::string& key, std::string_view bytes) const {
  if (folder_.empty()) return "there is no home folder";
  return write_atomically(folder_, key, checksum(key, bytes).append(bytes));
}

void Cache::trim(std::uint64_t limit) const {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(folder_.c_str()), ::closedir);
  if (!folder) return;
  const int descriptor = ::dirfd(folder.get());
  struct Entry {
    std::pair<std::time_t, long> used;
    std::uint64_t bytes;
    std::string name;
  };
  std::vector<Entry> entries;
  std::uint64_t total = 0;
  while (const dirent* file = ::readdir(folder.get())) {
    struct stat status{};
    if (::fstatat(descriptor, file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) continue;
    if (is_abandoned(file->d_name, status)) ::unlinkat(descriptor, file->d_name, 0);
    if (!is_entry(file->d_name)) continue;
    const std::uint64_t bytes = std::max<std::int64_t>(status.st_size, status.st_blocks * S_BLKSIZE);
    entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, bytes, file->d_name});
    total += bytes;
  }
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.used < b.used; });
  for (auto entry = entries.begin(); total > limit; ++entry) {
    ::unlinkat(descriptor, entry->name.c_str(), 0);
    total -= entry->bytes;
  }
}

}  // namespace gk::gpu
