#include "runtime/weights.h"

#include <algorithm>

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

void run_setup(std::size_t kernel, Code& code, Device& device, Frame& frame) {
  const std::size_t scratch_bytes = code.scratch_bytes(kernel, frame.sizes);
  const Memory scratch = scratch_bytes > 0 ? device.allocate(scratch_bytes) : nullptr;
  frame.scratch[kernel] = scratch.get();
  code.run_setup(kernel, frame);
}

}  // namespace

std::vector<Memory> load_weights(const kir::Plan& plan, Code& code, Device& device, std::byte* status) {
  std::vector<std::size_t> last_reader(plan.buffers.size());
  for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
    for (const kir::BufferId id : reads(plan.kernels[i])) last_reader[id] = i;
  }

  std::vector<Memory> memory(plan.buffers.size());
  std::vector<bool> kept(plan.buffers.size());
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
    const std::vector<kir::BufferId> spent = i < plan.setup_count ? inputs : code.load(i, frame);
    if (i < plan.setup_count) run_setup(i, code, device, frame);
    for (const kir::BufferId id : inputs) {
      kept[id] = kept[id] || std::count(spent.begin(), spent.end(), id) == 0;
      if (last_reader[id] != i || kept[id]) continue;
      memory[id].reset();
      plan.buffers[id].literal.release_pages();
    }
  }
  return memory;
}

}  // namespace gk::runtime
