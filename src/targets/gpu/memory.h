#pragma once

#include <memory>

#include "runtime/device.h"
#include "targets/gpu/driver.h"

namespace gk::gpu {

/// A device that keeps freed memory for reuse, and stages uploads through pinned memory. Its allocations keep
/// the driver alive.
std::unique_ptr<runtime::Device> make_device(std::shared_ptr<Driver> driver);

}  // namespace gk::gpu
