#pragma once

#include <memory>
#include <span>
#include <string>

#include "base/tensor.h"

namespace gk {

/// A file mapped read-only.
class MappedFile final : public Storage {
 public:
  /// Throws an io error that names the path and the cause.
  static std::shared_ptr<const MappedFile> open(const std::string& path);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() override;

  std::span<const std::byte> bytes() const { return bytes_; }
  void release_pages(std::span<const std::byte> range) const override;

 private:
  explicit MappedFile(std::span<const std::byte> bytes) : bytes_(bytes) {}
  std::span<const std::byte> bytes_;
};

}  // namespace gk
