#include "targets/hip/runtime_api.h"

#include "base/error.h"
#include "targets/gpu/stream_driver.h"
#include "targets/hip/libraries.h"

namespace gk::hip {
namespace {

/// Also takes the error back, which the process's other users of HIP would find as their own.
std::string describe(const RuntimeApi& api, int status) {
  const char* text = nullptr;
  api.hipDrvGetErrorString(status, &text);
  api.hipGetLastError();
  return format("{}, HIP error {}", text != nullptr ? text : "unknown", status);
}

RuntimeApi load_runtime() {
  const SharedLibrary library =
      open_library("AMD's HIP runtime", {"libamdhip64.so.7", "libamdhip64.so.6"},
                   "To run on an AMD GPU, install ROCm 6 or 7, and set ROCM_PATH if it is not in /opt/rocm.");
  RuntimeApi api;
  GK_HIP_FUNCTIONS(GK_BIND_FUNCTION)
  const int status = api.hipGetDeviceCount(&api.device_count);
  if (status != 0 || api.device_count == 0) {
    fail(ErrorKind::unavailable,
         "ROCm found no usable AMD GPU ({}). Check rocminfo, HIP_VISIBLE_DEVICES and your access to "
         "/dev/kfd, or "
         "use the cpu target.",
         describe(api, status));
  }
  return api;
}

}  // namespace

void RuntimeApi::check(int status, const char* action) const {
  if (status == 0) return;
  fail(status == gpu::kOutOfMemory ? ErrorKind::out_of_memory : ErrorKind::device,
       "The GPU failed to {} ({}).", action, describe(*this, status));
}

void RuntimeApi::require(int device) const {
  if (device < 0 || device >= device_count)
    fail(ErrorKind::unavailable, "There is no GPU {}: ROCm shows {}, numbered from 0.", device, device_count);
}

DeviceProperties RuntimeApi::properties(int device) const {
  require(device);
  DeviceProperties properties{};
  check(hipGetDevicePropertiesR0600(&properties, device), "describe itself");
  properties.name.back() = properties.architecture.back() = '\0';
  return properties;
}

int RuntimeApi::attribute(int device, int which) const {
  require(device);
  int value = 0;
  check(hipDeviceGetAttribute(&value, which, device), "describe itself");
  return value;
}

const RuntimeApi& runtime_api() {
  static const RuntimeApi api = load_runtime();
  return api;
}

bool has_gpu(int device) {
  static const int count = gpu::count_or_none([] { return runtime_api().device_count; });
  return device < count;
}

CurrentDevice::CurrentDevice(int device) : device_(device) {
  const RuntimeApi& api = runtime_api();
  api.require(device);
  api.hipGetDevice(&outer_);
  if (outer_ != device) api.check(api.hipSetDevice(device), "open");
}

CurrentDevice::~CurrentDevice() {
  if (outer_ != device_) runtime_api().hipSetDevice(outer_);
}

}  // namespace gk::hip
