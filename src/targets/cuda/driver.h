#pragma once

#include "targets/gpu/driver.h"

namespace gk::cuda {

/// The first visible GPU, through its primary context. It is opened on first use and never closed.
gpu::Driver& open_driver();

/// Makes that context current on this thread while it lives, leaving the caller's own as it was.
class CurrentContext {
 public:
  CurrentContext();
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext();
};

}  // namespace gk::cuda
