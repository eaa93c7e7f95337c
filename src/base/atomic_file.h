#pragma once

#include <string>
#include <string_view>

namespace gk {

/// A file that appears whole or not at all, even if the process is killed or others write the same path.
/// What is already there stays until `commit`. A device or pipe is written directly.
///
/// Every member throws an io error that names the path and the cause.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  /// If `durable`, the bytes reach the disk first, so that a power cut too leaves one file or the other.
  void commit(bool durable = true);

 private:
  void check(bool succeeded) const;

  std::string path_;
  std::string destination_;  ///< With links followed; empty if it is written directly.
  std::string temporary_;    ///< Empty while the file has no name.
  int descriptor_ = -1;
};

void write_file(const std::string& path, std::string_view bytes);

}  // namespace gk
