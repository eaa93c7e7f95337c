#pragma once

#include <memory>
#include <string>

#include "runtime/target.h"

namespace gk::api {

/// A target as users name it.
struct Target {
  std::string name;
  /// Null for `ref`, which interprets the graph.
  std::shared_ptr<runtime::Target> backend;
  /// If it is not empty, compiling is for this GPU architecture and opens no device.
  std::string architecture;
  int device = 0;  ///< Which GPU.
};

/// "ref", "cpu", "gpu" or "gpu:N". Throws `unavailable`, saying what is missing, if it cannot run here.
Target get_target(const std::string& name, const std::string& architecture = {}, std::int64_t device = 0);

/// A GPU here, whether or not there is a compiler for it: saved kernels need none.
Target installed_gpu(std::int64_t device);

bool is_target_name(const std::string& name);

/// The name of the fastest target that can run here.
std::string best_target_name();

std::size_t gpu_count();

/// The device of a `gpu` target. All programs share it, so its buffers pass between them.
runtime::Device& gpu_device(std::int64_t device = 0);

/// Waits for the work on each GPU that is in use; if none is, on the first.
void synchronize_gpus();

}  // namespace gk::api
