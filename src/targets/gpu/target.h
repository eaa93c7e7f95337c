#pragma once

#include <memory>
#include <string>

#include "targets/gpu/driver.h"

namespace gk::gpu {

/// The GPU target on one vendor's platform. With no `cache_folder`, each compile uses default_cache_folder().
std::shared_ptr<runtime::Target> make_target(std::shared_ptr<Platform> platform,
                                             std::string cache_folder = {});

}  // namespace gk::gpu
