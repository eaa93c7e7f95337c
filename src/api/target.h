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
};

/// "ref", "cpu" or "gpu". Throws `unavailable`, saying what is missing, if it cannot run here.
Target get_target(const std::string& name, const std::string& architecture = {});

bool is_target_name(const std::string& name);

/// The name of the fastest target that can run here.
std::string best_target_name();

/// The device of the `gpu` target. All programs share it, so its buffers pass between them.
runtime::Device& gpu_device();

}  // namespace gk::api
