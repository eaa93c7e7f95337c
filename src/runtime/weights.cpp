#include "runtime/weights.h"

#include "runtime/tensors.h"

namespace gk::runtime {
namespace {

Memory place(const kir::Buffer& buffer, Device& device) {
  if (buffer.role == kir::Buffer::Role::weight)
    return device.allocate(byte_count(buffer.type, {buffer.elements.value()}));
  Memory memory = Slot(buffer.literal).on_device(device).memory;
  if (memory.get() != buffer.literal.data()) buffer.literal.release_pages();
  return memory;
}

}  // namespace

std::vector<Memory> load_weights(const kir::Plan& plan, Code& code, Device& device, std::byte* status) {
  std::vector<std::size_t> last_reader(plan.buffers.size());
  for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
    for (const kir::BufferId id : reads(plan.kernels[i])) last_reader[id] = i;
  }

  std::vector<Memory> memory(plan.buffers.size());
  Frame frame{{}, std::vector<std::byte*>(plan.buffers.size()), std::vector<std::byte*>(plan.kernels.size())};
  for (std::size_t id = 0; id < plan.buffers.size(); ++id) {
    if (plan.buffers[id].role == kir::Buffer::Role::status) frame.buffers[id] = status;
  }
  for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
    const std::vector<kir::BufferId> inputs = reads(plan.kernels[i]);
    for (const std::vector<kir::BufferId>& buffers : {inputs, writes(plan.kernels[i])}) {
      for (const kir::BufferId id : buffers) {
        if (memory[id] || !plan.buffers[id].is_constant()) continue;
        memory[id] = place(plan.buffers[id], device);
        frame.buffers[id] = memory[id].get();
      }
    }
    if (i >= plan.setup_count) continue;

    const std::size_t scratch_bytes = code.scratch_bytes(i, frame.sizes);
    const Memory scratch = scratch_bytes > 0 ? device.allocate(scratch_bytes) : nullptr;
    frame.scratch[i] = scratch.get();
    code.run_setup(i, frame);
    for (const kir::BufferId id : inputs) {
      if (last_reader[id] != i) continue;
      memory[id].reset();
      plan.buffers[id].literal.release_pages();
    }
  }
  return memory;
}

}  // namespace gk::runtime
