#pragma once

#include <vector>

#include "device_limits.h"
#include "runtime/executable.h"

namespace gk::driver {

/// Prints each kernel against the time that its arithmetic or its traffic must take at the device's limits,
/// the worst loss first; then the sums by operator and by kernel name.
void print_roofline(const std::vector<runtime::KernelTime>& kernels, const Limits& limits,
                    const Options& options);

}  // namespace gk::driver
