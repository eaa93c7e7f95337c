#pragma once

#include <memory>
#include <string>

#include "targets/gpu/driver.h"

namespace gk::gpu {

/// The GPU target on one vendor's platform. With no `cache_folder`, each compile uses default_cache_folder().
std::shared_ptr<runtime::Target> make_target(std::shared_ptr<Platform> platform,
                                             std::string cache_folder = {});

/// A twin of a target that `make_target` gave, which shares its device but keeps kernels in another folder.
std::shared_ptr<runtime::Target> with_cache_folder(const std::shared_ptr<runtime::Target>& target,
                                                   std::string cache_folder);

}  // namespace gk::gpu
