// Users' operators that work in a device's memory.
#pragma once

#include "ref/custom.h"
#include "runtime/tensors.h"

namespace gk::runtime {

/// Where the target's memory is the host's, `compute` serves.
class DeviceOperator : public ref::CustomOperator {
 public:
  virtual bool wants_device() const = 0;
  /// Queues its work on `device`. The result is dense, and may share its memory with an input.
  virtual DeviceTensor compute_on(Device& device, std::span<const DeviceTensor> inputs) const = 0;
};

/// Whether this is a `custom` instruction whose operator wants a device, or a `buffer` that only those use.
bool wants_device(const ir::Instruction& instruction);

/// Runs such an instruction. `memory` serves a `buffer`.
DeviceTensor run_custom(const ir::Instruction& instruction, std::vector<DeviceTensor> inputs, Bindings& sizes,
                        Device& device, Recycler& memory);

}  // namespace gk::runtime
