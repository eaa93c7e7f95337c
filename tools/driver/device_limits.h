#pragma once

#include "api/target.h"
#include "options.h"

namespace gk::driver {

/// The fastest that a device computes and moves memory.
struct Limits {
  double gigaflops = 0;
  double gigabytes = 0;  ///< In a second.
};

/// Those that the options give, else those that the device states. Failing that they are measured, with a
/// large matrix product and an elementwise kernel that is larger than the caches.
Limits find_limits(const api::Target& target, const ir::Module& module, const Options& options);

}  // namespace gk::driver
