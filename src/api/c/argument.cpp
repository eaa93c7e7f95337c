// Arguments, and moving them between the host and the device.
#include <cstring>

#include "api/c/handles.h"
#include "api/generate.h"
#include "api/target.h"

using namespace gk;
using namespace gk::api;
using Place = graphkiln_argument::Place;

namespace {

/// What kernels assume of a device buffer.
constexpr std::uintptr_t kDeviceAlignment = 256;

graphkiln_argument borrow(const graphkiln_shape& shape, void* buffer, Place place) {
  if (buffer == nullptr && shape.bytes() > 0) fail_null();
  const runtime::Memory unowned(runtime::Memory(), static_cast<std::byte*>(buffer));
  return {{shape.type, shape.lengths, shape.strides}, unowned, place};
}

runtime::DeviceTensor as_device_tensor(const graphkiln_argument& argument) {
  if (!argument.claim && !argument.shape.is_standard()) {
    fail(ErrorKind::invalid_input, "a device buffer must be dense and row-major, but its strides are {{{}}}",
         join(argument.shape.strides));
  }
  return {argument.shape.type, argument.shape.sizes(), argument.memory, argument.claim};
}

}  // namespace

graphkiln_argument graphkiln_argument::of(const Tensor& tensor) {
  const runtime::Memory memory(std::make_shared<Tensor>(tensor), tensor.data());
  return {graphkiln_shape::dense(tensor.type(), tensor.shape()), memory, Place::host};
}

graphkiln_argument graphkiln_argument::of(const runtime::DeviceTensor& tensor,
                                          const runtime::Device& device) {
  const Ints strides = runtime::strides_of(tensor);
  const graphkiln_shape shape{
      tensor.type, {tensor.shape.begin(), tensor.shape.end()}, {strides.begin(), strides.end()}};
  return {shape, tensor.memory, device.is_host() ? Place::host : Place::device, tensor.claim};
}

Tensor graphkiln_argument::on_host() const {
  if (place == Place::device) return runtime::to_host(gpu_device(), as_device_tensor(*this));
  if (shape.is_standard()) return {shape.type, shape.sizes(), memory.get()};
  Tensor dense(shape.type, shape.sizes());
  const std::size_t width = size_of(shape.type);
  for (std::size_t i = 0; i < dense.size(); ++i) {
    std::memcpy(dense.data() + i * width, memory.get() + shape.offset_of(i) * width, width);
  }
  return dense;
}

runtime::DeviceTensor graphkiln_argument::on_device(runtime::Device& device) const {
  if (device.is_host()) {
    const bool is_usable = place != Place::device && (claim || shape.is_standard());
    return as_device_tensor(is_usable ? *this : of(on_host()));
  }
  if (place == Place::host) return runtime::to_device(device, on_host());
  runtime::DeviceTensor tensor = as_device_tensor(*this);
  if (!claim && reinterpret_cast<std::uintptr_t>(memory.get()) % kDeviceAlignment != 0) {
    tensor.memory = device.allocate(shape.bytes());
    device.copy(tensor.memory.get(), memory.get(), shape.bytes());
  }
  return tensor;
}

GK_DEFINE_HANDLE(argument);
GK_DEFINE_HANDLE(arguments);

graphkiln_status graphkiln_argument_create(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                           void* buffer) {
  return create(out, [&] { return borrow(deref(shape), buffer, Place::unknown); });
}

graphkiln_status graphkiln_argument_create_on_host(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                                   void* buffer) {
  return create(out, [&] { return borrow(deref(shape), buffer, Place::host); });
}

graphkiln_status graphkiln_argument_create_empty(graphkiln_argument_t* out, const_graphkiln_shape_t shape) {
  return create(
      out, [&] { return graphkiln_argument::of(filled_tensor(deref(shape).type, deref(shape).sizes(), 0)); });
}

graphkiln_status graphkiln_argument_generate(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                             size_t seed) {
  return create(out, [&] {
    return graphkiln_argument::of(generate_tensor(deref(shape).type, deref(shape).sizes(), seed));
  });
}

graphkiln_status graphkiln_argument_share(graphkiln_argument_t* out, const_graphkiln_argument_t argument) {
  return create(out, [&] { return deref(argument); });
}

graphkiln_status graphkiln_argument_shape(const_graphkiln_shape_t* out, const_graphkiln_argument_t argument) {
  return answer(out, [&] { return &deref(argument).shape; });
}

graphkiln_status graphkiln_argument_buffer(char** out, const_graphkiln_argument_t argument) {
  return answer(out, [&] { return reinterpret_cast<char*>(deref(argument).memory.get()); });
}

graphkiln_status graphkiln_argument_on_device(bool* out, const_graphkiln_argument_t argument) {
  return answer(out, [&] { return deref(argument).place == Place::device; });
}

graphkiln_status graphkiln_argument_equal(bool* out, const_graphkiln_argument_t a,
                                          const_graphkiln_argument_t b) {
  return answer(out, [&] {
    const Tensor first = deref(a).on_host();
    const Tensor second = deref(b).on_host();
    return first.type() == second.type() && first.shape() == second.shape() &&
           std::equal(first.data(), first.data() + first.bytes(), second.data());
  });
}

graphkiln_status graphkiln_arguments_size(size_t* out, const_graphkiln_arguments_t arguments) {
  return answer(out, [&] { return deref(arguments).items.size(); });
}

graphkiln_status graphkiln_arguments_get(const_graphkiln_argument_t* out,
                                         const_graphkiln_arguments_t arguments, size_t index) {
  return answer(out, [&] { return &item_at(deref(arguments).items, index); });
}

graphkiln_status graphkiln_allocate_gpu(graphkiln_argument_t* out, const_graphkiln_shape_t shape) {
  return create(out, [&] {
    const graphkiln_shape dense = graphkiln_shape::dense(deref(shape).type, deref(shape).sizes());
    return graphkiln_argument{dense, gpu_device().allocate(dense.bytes()), Place::device};
  });
}

graphkiln_status graphkiln_to_gpu(graphkiln_argument_t* out, const_graphkiln_argument_t argument) {
  return create(out, [&] {
    if (deref(argument).place == Place::device) return *argument;
    return graphkiln_argument::of(runtime::to_device(gpu_device(), argument->on_host()), gpu_device());
  });
}

graphkiln_status graphkiln_from_gpu(graphkiln_argument_t* out, const_graphkiln_argument_t argument) {
  return create(out, [&] {
    if (deref(argument).place == Place::host) return *argument;
    return graphkiln_argument::of(runtime::to_host(gpu_device(), as_device_tensor(*argument)));
  });
}

graphkiln_status graphkiln_gpu_sync() {
  return guard([] { gpu_device().synchronize(); });
}
