#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "targets/gpu/kernel_set.h"

namespace gk::gpu {

/// What all the plans of one compiled program share.
struct Program {
  std::shared_ptr<runtime::Target> target;  ///< It owns the platform.
  Platform& platform;
  runtime::CompileOptions options;
  Cache cache;
  KernelSet kernels{platform, cache, options.fast_math};

  std::mutex tuning_mutex;
  std::unordered_map<std::string, std::size_t> tuned;  ///< The fastest choice for each problem.
};

}  // namespace gk::gpu
