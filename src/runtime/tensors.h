// Tensors on their way between the host and a device.
#pragma once

#include <optional>

#include "runtime/executable.h"

namespace gk::runtime {

std::size_t byte_count(DType type, const Ints& shape);

/// Whether `destination` has memory that can hold `result` densely.
bool has_room(const DeviceTensor& destination, const DeviceTensor& result);

/// The same dense bytes, wherever they are, under the other class.
DeviceTensor alias_on_device(const Tensor& tensor);
Tensor alias_on_host(const DeviceTensor& tensor);

/// A value that is copied to the other side only when it is wanted there, and not at all on a host device.
class Slot {
 public:
  Slot() = default;
  explicit Slot(Tensor tensor) : host_(std::move(tensor)) {}
  explicit Slot(DeviceTensor tensor) : device_(std::move(tensor)) {}

  DType type() const { return host_ ? host_->type() : device_.value().type; }
  const Ints& shape() const { return host_ ? host_->shape() : device_.value().shape; }

  const Tensor& on_host(Device& device);
  const DeviceTensor& on_device(Device& device);

 private:
  std::optional<Tensor> host_;
  std::optional<DeviceTensor> device_;
};

/// Hands out memory for one tensor, run after run. It reuses a block once nobody else holds it, so a steady
/// run allocates nothing and finds its recorded addresses again.
class Recycler {
 public:
  Memory take(Device& device, std::size_t bytes);

 private:
  struct Block {
    Memory memory;
    std::size_t bytes = 0;
  };
  /// Two, because a caller tends to hold one result while asking for the next.
  Block recent_;
  Block older_;
};

}  // namespace gk::runtime
