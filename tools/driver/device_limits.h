#pragma once

#include "api/target.h"
#include "options.h"

namespace gk::driver {

/// The fastest that a device computes and moves memory.
struct Limits {
  double gigaflops = 0;
  double gigabytes = 0;  ///< In a second.
};

/// Those that the options give. The others are measured on the target, with a large matrix product in the
/// module's precision and an elementwise kernel that is larger than the caches.
Limits find_limits(const api::Target& target, const ir::Module& module, const Options& options);

}  // namespace gk::driver
