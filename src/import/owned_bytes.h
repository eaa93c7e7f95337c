#pragma once

#include <vector>

#include "base/tensor.h"

namespace gk {

/// A copy of a model in memory, which its weights refer to.
class OwnedBytes final : public Storage {
 public:
  explicit OwnedBytes(std::span<const std::byte> bytes) : bytes_(bytes.begin(), bytes.end()) {}
  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace gk
