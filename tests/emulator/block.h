#pragma once

#include "emulator/shim/machine.h"
#include "targets/gpu/launch.h"

namespace gk::emulator {

/// Runs every block of a launch, the last first. Throws if threads deadlock or break the rules of a launch.
void run_launch(const Entry& entry, const gpu::Launch& launch, std::int64_t most_shared_bytes);

}  // namespace gk::emulator
