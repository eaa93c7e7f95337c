// When NVIDIA's libraries take part.
#pragma once

#include <memory>

#include "targets/gpu/step.h"

namespace gk::cuda {

/// Null for a kernel on which they would not be used. With `has_device`, the library is loaded now.
std::unique_ptr<gpu::Step> make_library_step(gpu::Context& context, const kir::Kernel& kernel, int device,
                                             bool has_device);

}  // namespace gk::cuda
