#include "runtime/tensors.h"

namespace gk::runtime {
namespace {

class MemoryStorage final : public Storage {
 public:
  explicit MemoryStorage(Memory memory) : memory_(std::move(memory)) {}

 private:
  Memory memory_;
};

}  // namespace

std::size_t byte_count(DType type, const Ints& shape) { return element_count(shape) * size_of(type); }

bool has_room(const DeviceTensor& destination, const DeviceTensor& result) {
  return destination.memory && destination.type == result.type &&
         element_count(destination.shape) >= element_count(result.shape);
}

DeviceTensor alias_on_device(const Tensor& tensor) {
  return {tensor.type(), tensor.shape(), Memory(std::make_shared<Tensor>(tensor), tensor.data())};
}

Tensor alias_on_host(const DeviceTensor& tensor) {
  return {tensor.type, tensor.shape, tensor.memory.get(), std::make_shared<MemoryStorage>(tensor.memory)};
}

DeviceTensor to_device(Device& device, const Tensor& tensor) {
  DeviceTensor copy{tensor.type(), tensor.shape(), device.allocate(tensor.bytes())};
  if (tensor.size() > 0) device.upload(copy.memory.get(), tensor.data(), tensor.bytes());
  return copy;
}

Tensor to_host(Device& device, const DeviceTensor& tensor) {
  Tensor copy(tensor.type, tensor.shape);
  if (copy.size() > 0) device.download(copy.data(), make_dense(device, tensor).memory.get(), copy.bytes());
  return copy;
}

const Tensor& Slot::on_host(Device& device) {
  if (!host_)
    host_ = device.is_host() ? alias_on_host(make_dense(device, device_.value()))
                             : to_host(device, device_.value());
  return *host_;
}

const DeviceTensor& Slot::on_device(Device& device) {
  if (!device_) {
    const Tensor& tensor = host_.value();
    const bool aligned =
        tensor.size() > 0 && reinterpret_cast<std::uintptr_t>(tensor.data()) % size_of(tensor.type()) == 0;
    device_ = device.is_host() && aligned ? alias_on_device(tensor) : to_device(device, tensor);
  }
  return *device_;
}

Memory Recycler::take(Device& device, std::size_t bytes) {
  // A small result must not keep a huge block alive.
  constexpr std::size_t kTolerableWaste = 1U << 16U;
  const auto serves = [&](const Block& block) {
    return block.memory.use_count() == 1 && block.bytes >= bytes &&
           block.bytes <= 2 * bytes + kTolerableWaste;
  };
  if (serves(recent_)) return recent_.memory;
  std::swap(recent_, older_);
  if (serves(recent_)) return recent_.memory;
  recent_ = {};
  if (older_.memory.use_count() == 1) older_ = {};
  recent_ = {device.allocate(bytes), bytes};
  return recent_.memory;
}

}  // namespace gk::runtime
