#pragma once

#include <memory>
#include <string>

#include "runtime/target.h"

namespace gk::cuda {

/// The NVIDIA target. With an `architecture` such as "sm_90a" it compiles with no device; otherwise compiling
/// asks the device for its own. Nothing is opened until then.
std::shared_ptr<runtime::Target> make_target(const std::string& architecture = {}, int device = 0);

/// What is missing for running on an NVIDIA GPU here; empty if nothing is. Saved kernels need no compiler.
std::string why_unavailable(int device = 0, bool needs_compiler = true);

}  // namespace gk::cuda
