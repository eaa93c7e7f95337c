#include "runtime/device.h"

#include <algorithm>
#include <vector>

namespace gk::runtime {

std::function<void(std::byte*)> Device::start_download(const std::byte* source, std::size_t bytes) {
  std::vector<std::byte> copy(bytes);
  download(copy.data(), source, bytes);
  return
      [copy = std::move(copy)](std::byte* destination) { std::copy(copy.begin(), copy.end(), destination); };
}

}  // namespace gk::runtime
