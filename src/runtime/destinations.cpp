#include "runtime/destinations.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/cache_buffer.h"
#include "runtime/tensors.h"

namespace gk::runtime {
namespace {

struct Extent {
  std::uintptr_t start;
  std::uintptr_t end;

  explicit Extent(const DeviceTensor& tensor)
      : start(reinterpret_cast<std::uintptr_t>(tensor.memory.get())),
        end(start == 0
                ? 0
                : start + byte_count(tensor.type, tensor.claim ? allocated_shape(tensor) : tensor.shape)) {}

  bool overlaps(const Extent& other) const { return std::max(start, other.start) < std::min(end, other.end); }
};

}  // namespace

std::string destination_name(std::size_t output) { return format("main:#output_{}", output); }

bool is_aligned(const Device& device, const DeviceTensor& tensor) {
  constexpr std::size_t kGpuAlignment = 256;
  const std::size_t alignment = device.is_host() ? size_of(tensor.type) : kGpuAlignment;
  return reinterpret_cast<std::uintptr_t>(tensor.memory.get()) % alignment == 0;
}

std::vector<DeviceTensor> directly_writable(const Device& device, std::span<const DeviceTensor> destinations,
                                            std::span<const DeviceTensor> inputs) {
  std::vector<DeviceTensor> direct(destinations.begin(), destinations.end());
  if (direct.empty()) return direct;
  const std::vector<Extent> read(inputs.begin(), inputs.end());
  const std::vector<Extent> written(destinations.begin(), destinations.end());
  for (std::size_t i = 0; i < direct.size(); ++i) {
    const auto is_hit = [&](const Extent& other) { return other.overlaps(written[i]); };
    const auto twin = std::find_if(written.begin(), written.begin() + static_cast<std::ptrdiff_t>(i), is_hit);
    if (twin - written.begin() < i) {
      fail(ErrorKind::invalid_input, "the buffers {} and {} overlap",
           quote(destination_name(twin - written.begin())), quote(destination_name(i)));
    }
    if (!is_aligned(device, direct[i]) || std::any_of(read.begin(), read.end(), is_hit))
      direct[i].memory = nullptr;
  }
  return direct;
}

void check_room(const DeviceTensor& destination, const DeviceTensor& result, std::size_t output) {
  if (destination.type == result.type && element_count(destination.shape) >= element_count(result.shape))
    return;
  fail(ErrorKind::invalid_input, "{} must have room for {}, {{{}}}, but is {}, {{{}}}",
       quote(destination_name(output)), result.type, join(result.shape), destination.type,
       join(destination.shape));
}

void deliver(Device& device, std::span<DeviceTensor> results, std::span<const DeviceTensor> destinations) {
  for (std::size_t i = 0; i < destinations.size(); ++i) {
    const DeviceTensor& destination = destinations[i];
    DeviceTensor& result = results[i];
    if (!destination.memory || (destination.memory == result.memory && !result.claim)) continue;
    check_room(destination, result, i);
    const DeviceTensor dense = make_dense(device, result);
    device.copy(destination.memory.get(), dense.memory.get(), byte_count(dense.type, dense.shape));
    result = {dense.type, dense.shape, destination.memory};
  }
}

}  // namespace gk::runtime
