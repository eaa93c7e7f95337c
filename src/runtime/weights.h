#pragma once

#include <vector>

#include "runtime/target.h"

namespace gk::runtime {

/// Runs a plan's set-up kernels. Gives, by kir::BufferId, the memory of each constant buffer that a run
/// reads. The model's file is streamed: only the literals of one kernel at a time are resident.
std::vector<Memory> load_weights(const kir::Plan& plan, Code& code, Device& device, std::byte* status);

}  // namespace gk::runtime
