#pragma once

#include <memory>
#include <string>

#include "targets/gpu/vendor.h"

namespace gk::cuda {

/// NVIDIA.
const gpu::Vendor& vendor();

inline std::shared_ptr<runtime::Target> make_target(const std::string& architecture = {}, int device = 0) {
  return vendor().make_target(architecture, device);
}

}  // namespace gk::cuda
