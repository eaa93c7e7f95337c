// Arguments: a shape and a buffer.
#include <cstring>

#include "api/c/handles.h"
#include "api/generate.h"
#include "api/target.h"
#include "runtime/destinations.h"

using namespace gk;
using namespace gk::api;
using Place = graphkiln_argument::Place;

namespace {

graphkiln_argument borrow(const graphkiln_shape& shape, void* buffer, Place place) {
  if (buffer == nullptr && shape.bytes() > 0) fail_null();
  const runtime::Memory unowned(runtime::Memory(), static_cast<std::byte*>(buffer));
  return {{shape.type, shape.lengths, shape.strides}, unowned, place};
}

Tensor gather_dense(const graphkiln_shape& shape, const std::byte* memory) {
  Tensor dense(shape.type, shape.sizes());
  const std::size_t width = size_of(shape.type);
  const std::size_t row = shape.lengths.back();
  const std::size_t step = shape.strides.back() * width;
  for (std::size_t first = 0; first < dense.size(); first += row) {
    const std::byte* source = memory + shape.offset_of(first) * width;
    for (std::size_t i = 0; i < row; ++i)
      std::memcpy(dense.data() + (first + i) * width, source + i * step, width);
  }
  return dense;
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
  return {shape, tensor.memory, device.is_host() ? Place::host : Place::device, tensor.claim,
          device.id().index};
}

Tensor graphkiln_argument::on_host() const {
  if (place != Place::device)
    return shape.is_standard() ? Tensor(shape.type, shape.sizes(), memory.get())
                               : gather_dense(shape, memory.get());
  runtime::Device& device = gpu_device(gpu);
  if (claim || shape.is_standard()) return runtime::to_host(device, as_device_tensor());
  return gather_dense(shape, runtime::to_host(device, {DType::u8, {to_size(shape.bytes())}, memory}).data());
}

runtime::DeviceTensor graphkiln_argument::on_device(runtime::Device& device) const {
  if (device.is_host()) {
    const bool is_usable = place != Place::device && (claim || shape.is_standard());
    return is_usable ? as_device_tensor() : of(on_host()).as_device_tensor();
  }
  if (place == Place::host) return runtime::to_device(device, on_host());
  check_gpu(device);
  runtime::DeviceTensor tensor = as_device_tensor();
  if (!claim && !runtime::is_aligned(device, tensor)) {
    tensor.memory = device.allocate(shape.bytes());
    device.copy(tensor.memory.get(), memory.get(), shape.bytes());
  }
  return tensor;
}

runtime::DeviceTensor graphkiln_argument::as_device_tensor() const {
  if (!claim && !shape.is_standard()) {
    fail(ErrorKind::invalid_input,
         "a device buffer must be dense and row-major, but its strides are {{{}}}: pass a contiguous copy",
         join(shape.strides));
  }
  return {shape.type, shape.sizes(), memory, claim};
}

void graphkiln_argument::check_gpu(const runtime::Device& device) const {
  if (place == Place::device && gpu != device.id().index) {
    fail(ErrorKind::invalid_input, "an argument is on GPU {}, but the program runs on GPU {}", gpu,
         device.id().index);
  }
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

graphkiln_status graphkiln_argument_create_on_device(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                                     void* buffer, size_t device) {
  return create(out, [&] {
    graphkiln_argument argument = borrow(deref(shape), buffer, Place::device);
    argument.gpu = gpu_device(to_size(device)).id().index;
    return argument;
  });
}

graphkiln_status graphkiln_argument_create_empty(graphkiln_argument_t* out, const_graphkiln_shape_t shape) {
  return create(
      out, [&] { return graphkiln_argument::of(filled_tensor(deref(shape).type, deref(shape).sizes(), 0)); });
}

graphkiln_status graphkiln_argument_generate(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                             size_t seed) {
  return create(out, [&] {
    auto argument = graphkiln_argument::of(generate_tensor(deref(shape).type, deref(shape).sizes(), seed));
    argument.is_generated = true;
    return argument;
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

graphkiln_status graphkiln_arguments_create(graphkiln_arguments_t* out,
                                            const const_graphkiln_argument_t* arguments, size_t count) {
  return create(out, [&] { return graphkiln_arguments{copies_of(arguments, count)}; });
}

graphkiln_status graphkiln_arguments_size(size_t* out, const_graphkiln_arguments_t arguments) {
  return answer(out, [&] { return deref(arguments).items.size(); });
}

graphkiln_status graphkiln_arguments_get(const_graphkiln_argument_t* out,
                                         const_graphkiln_arguments_t arguments, size_t index) {
  return answer(out, [&] { return &item_at(deref(arguments).items, index); });
}
