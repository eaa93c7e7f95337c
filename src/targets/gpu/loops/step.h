#pragma once

#include <memory>

#include "targets/gpu/step.h"

namespace gk::gpu::loops {

/// For a kernel with no anchor. One that `runs_once` takes all sizes as arguments, to share its source.
std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel, bool runs_once);

}  // namespace gk::gpu::loops
