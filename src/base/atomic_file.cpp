#include "base/atomic_file.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace gk {
namespace {

constexpr mode_t kAnyone = 0666;  ///< The umask narrows it.

std::string folder_of(const std::string& path) {
  const std::size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

/// Processes in several containers may share both a folder and a process id.
std::string temporary_beside(const std::string& path) {
  std::uint64_t noise = 0;
  if (::getrandom(&noise, sizeof noise, 0) != sizeof noise) noise = ::gettid();
  return format("{}.graphkiln-{:016x}.part", folder_of(path), noise);
}

std::string name_of(int descriptor) { return format("/proc/self/fd/{}", descriptor); }

/// A file with no name leaves nothing behind if the process is killed. Some file systems have none.
int open_unnamed(const std::string& folder) {
  const int descriptor = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kAnyone);
  if (descriptor < 0 || ::access(name_of(descriptor).c_str(), F_OK) == 0) return descriptor;
  ::close(descriptor);
  return -1;
}

}  // namespace

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  struct stat old{};
  const bool exists = ::stat(path_.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    check(descriptor_ >= 0);
    return;
  }
  check(exists ? ::access(path_.c_str(), W_OK) == 0 || errno == ENOENT : errno == ENOENT && !path_.empty());
  const std::unique_ptr<char, void (*)(void*)> resolved(::realpath(path_.c_str(), nullptr), std::free);
  destination_ = resolved ? resolved.get() : path_;
  descriptor_ = open_unnamed(folder_of(destination_));
  if (descriptor_ < 0) {
    temporary_ = temporary_beside(destination_);
    descriptor_ = ::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kAnyone);
    check(descriptor_ >= 0);
  }
  if (exists) ::fchmod(descriptor_, old.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::check(bool succeeded) const {
  if (succeeded) return;
  const int cause = errno;
  fail(ErrorKind::io, "cannot write {}: {}", quote(path_), std::generic_category().message(cause));
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void AtomicFile::commit(bool durable) {
  if (destination_.empty()) return;
  if (durable) check(::fsync(descriptor_) == 0 || errno == EINVAL);
  if (temporary_.empty()) {
    temporary_ = temporary_beside(destination_);
    check(::linkat(AT_FDCWD, name_of(descriptor_).c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) ==
          0);
  }
  check(::close(std::exchange(descriptor_, -1)) == 0);
  check(std::rename(temporary_.c_str(), destination_.c_str()) == 0);
  temporary_.clear();
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace gk
