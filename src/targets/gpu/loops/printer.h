#pragma once

#include <string>

#include "targets/gpu/codegen/arguments.h"
#include "targets/gpu/loops/schedule.h"

namespace gk::gpu::loops {

/// The reduce nodes of each pass over the reduce axes. Those of one pass need only those of earlier ones.
std::vector<std::vector<kir::NodeId>> reduction_passes(const kir::Kernel& kernel);

/// Whether the store happens at each point of the reduce axes.
bool is_per_element(const kir::Kernel& kernel, const kir::Store& store);

/// The text of a Source whose Params are a device::SplitPasses and then `arguments`. A row team is blockDim.x
/// threads and a column team blockDim.y; blockIdx.y counts splits.
std::string print_kernel(const kir::Plan& plan, const kir::Kernel& kernel, const Schedule& schedule,
                         bool hoists, Arguments& arguments);

/// The struct that prologue.h describes. The schedule's holding team is the crew.
std::string print_prologue(const kir::Plan& plan, const kir::Kernel& kernel, const Schedule& schedule,
                           Arguments& arguments);

}  // namespace gk::gpu::loops
