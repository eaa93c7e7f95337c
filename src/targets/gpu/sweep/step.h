// The kernels of kir::Sweep.
#pragma once

#include <memory>

#include "targets/gpu/step.h"

namespace gk::gpu::sweep {

bool has_kernel(const ir::Instruction& instruction);
std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel);

}  // namespace gk::gpu::sweep
