// Running on PyTorch's tensors in one call, which makes no handles.
#include "api/c/aten.h"
#include "api/c/program_handle.h"
#include "runtime/destinations.h"
#include "runtime/stream.h"
#include "runtime/tensors.h"

using namespace gk;
using namespace gk::api;

namespace {

/// Takes an address and `rank` sizes from the front of `numbers`.
runtime::DeviceTensor take_tensor(std::span<const std::int64_t>& numbers, DType type, std::size_t rank) {
  GK_ASSERT(numbers.size() > rank);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has addresses only as integers.
  const runtime::Memory unowned(runtime::Memory(), reinterpret_cast<std::byte*>(numbers[0]));
  const std::span<const std::int64_t> sizes = numbers.subspan(1, rank);
  numbers = numbers.subspan(1 + rank);
  return {type, {sizes.begin(), sizes.end()}, unowned};
}

void align(runtime::Device& device, runtime::DeviceTensor& tensor) {
  if (runtime::is_aligned(device, tensor)) return;
  const std::size_t bytes = runtime::byte_count(tensor.type, tensor.shape);
  const runtime::Memory source = std::exchange(tensor.memory, device.allocate(bytes));
  device.copy(tensor.memory.get(), source.get(), bytes);
}

}  // namespace

graphkiln_status graphkiln_private_aten_run(graphkiln_argument_t* results, const_graphkiln_program_t program,
                                            const int64_t* numbers, size_t count, void* stream) {
  const runtime::StreamScope scope(stream);
  return guard([&] {
    runtime::Executable& executable = deref(deref(program).program.executable());
    runtime::Device& device = executable.target().device();
    std::span<const std::int64_t> rest = to_span(numbers, count);
    std::vector<runtime::DeviceTensor> inputs;
    for (const ir::Value parameter : executable.module().parameters())
      align(device, inputs.emplace_back(take_tensor(rest, parameter->dtype(), parameter->rank())));
    std::vector<runtime::DeviceTensor> destinations;
    for (const ir::Output& output : executable.module().outputs())
      destinations.push_back(take_tensor(rest, output.value->dtype(), 1));

    const bool waits = device.is_host() || results != nullptr;
    const std::vector<runtime::DeviceTensor> outputs =
        executable.run(inputs, {.destinations = destinations, .waits = waits, .grows_caches = false});
    for (std::size_t i = 0; results != nullptr && i < outputs.size(); ++i) {
      if (!destinations[i].memory)
        results[i] = new graphkiln_argument(graphkiln_argument::of(outputs[i], device));
    }
  });
}

graphkiln_status graphkiln_private_aten_words_hold(bool* out, const uint64_t* pairs, size_t count) {
  return guard([&] {
    std::size_t i = 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has addresses only as integers.
    while (i < count && *reinterpret_cast<const std::uint64_t*>(pairs[i]) == pairs[i + 1]) i += 2;
    *out = i == count;
  });
}
