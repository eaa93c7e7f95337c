#include "runtime/custom.h"

#include <algorithm>

#include "base/error.h"
#include "runtime/destinations.h"

namespace gk::runtime {
namespace {

std::shared_ptr<const DeviceOperator> device_operator(const ir::Instruction& instruction) {
  if (!instruction.is(ir::Op::custom)) return nullptr;
  auto found =
      std::dynamic_pointer_cast<const DeviceOperator>(ref::find_custom(instruction.attributes.text("name")));
  return found && found->wants_device() ? found : nullptr;
}

DeviceTensor copy_of(Device& device, const DeviceTensor& dense) {
  const std::size_t bytes = byte_count(dense.type, dense.shape);
  DeviceTensor copy{dense.type, dense.shape, device.allocate(bytes)};
  if (bytes > 0) device.copy(copy.memory.get(), dense.memory.get(), bytes);
  return copy;
}

}  // namespace

bool wants_device(const ir::Instruction& instruction) {
  if (!instruction.is(ir::Op::buffer)) return device_operator(instruction) != nullptr;
  return !instruction.users.empty() && std::ranges::all_of(instruction.users, [](ir::Value user) {
    return device_operator(*user) != nullptr;
  });
}

DeviceTensor run_custom(const ir::Instruction& instruction, std::vector<DeviceTensor> inputs, Bindings& sizes,
                        Device& device, Recycler& memory) {
  if (instruction.is(ir::Op::buffer)) {
    const Ints shape = sizes(instruction.dims());
    return {instruction.dtype(), shape, memory.take(device, byte_count(instruction.dtype(), shape))};
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = make_dense(device, inputs[i]);
    if (ref::needs_own_copy(instruction, i)) inputs[i] = copy_of(device, inputs[i]);
  }
  const auto op = device_operator(instruction);
  GK_ASSERT(op);
  const DeviceTensor result = op->compute_on(device, inputs);
  ref::bind_custom_result(instruction, result.type, result.shape, sizes);
  return is_aligned(device, result) ? result : copy_of(device, result);
}

}  // namespace gk::runtime
