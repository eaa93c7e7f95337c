#include "targets/cuda/context.h"

#include <atomic>
#include <vector>

#include "base/error.h"
#include "targets/cuda/driver_api.h"

namespace gk::cuda {
namespace {

thread_local int current_device = 0;

/// Retaining it twice does no harm, since it is never released.
Handle primary_context(int device) {
  const DriverApi& api = driver_api();
  static auto& contexts = *new std::vector<std::atomic<Handle>>(api.device_count);
  Handle context = device >= 0 && device < api.device_count ? contexts[device].load() : nullptr;
  if (context == nullptr) {
    api.check(api.cuDevicePrimaryCtxRetain(&context, api.device(device)), "open");
    contexts[device] = context;
  }
  return context;
}

}  // namespace

bool has_gpu(int device) {
  static const int count = gpu::count_or_none([] { return driver_api().device_count; });
  return device < count;
}

CurrentContext::CurrentContext(int device) : outer_device_(current_device) {
  Handle wanted = primary_context(device);
  Handle current = nullptr;
  driver_api().cuCtxGetCurrent(&current);
  is_pushed_ = current != wanted && driver_api().cuCtxPushCurrent_v2(wanted) == 0;
  current_device = device;
}

CurrentContext::~CurrentContext() {
  Handle popped = nullptr;
  if (is_pushed_) driver_api().cuCtxPopCurrent_v2(&popped);
  current_device = outer_device_;
}

int CurrentContext::device() { return current_device; }

}  // namespace gk::cuda
