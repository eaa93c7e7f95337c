// Which GPU a thread's calls into NVIDIA's libraries go to.
#pragma once

#include "targets/gpu/function_table.h"

namespace gk::cuda {

/// Whether the driver loads and shows a device with this index.
bool has_gpu(int device);

/// Makes a device's primary context current on this thread while it lives, leaving the caller's own as it
/// was.
class CurrentContext {
 public:
  explicit CurrentContext(int device);
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext();

  /// Of this thread's innermost one.
  static int device();

 private:
  int outer_device_;
  bool is_pushed_ = false;
};

/// As gpu::for_device, for the current one.
template <class T, class Make>
T& for_current_device(const Make& make) {
  return gpu::for_device<T>(CurrentContext::device(), make);
}

}  // namespace gk::cuda
