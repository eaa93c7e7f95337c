#include "targets/cuda/driver_api.h"

#include "base/error.h"
#include "base/shared_library.h"

namespace gk::cuda {
namespace {

constexpr int kOldestVersion = 12000;

std::string describe(const DriverApi& api, Result result) {
  const char* text = nullptr;
  api.cuGetErrorString(result, &text);
  return format("{}, CUDA error {}", text != nullptr ? text : "unknown", result);
}

DriverApi load_driver() {
  std::string why_not;
  const auto opened = SharedLibrary::open({"libcuda.so.1"}, why_not);
  if (!opened) {
    fail(ErrorKind::unavailable,
         "The NVIDIA driver is missing ({}). Install it to run on a GPU, use the cpu target, or name an "
         "architecture such as sm_90a to compile without one.",
         why_not);
  }
  const SharedLibrary& library = *opened;
  DriverApi api;
  library.bind(api.cuDriverGetVersion, "cuDriverGetVersion");
  if (api.cuDriverGetVersion(&api.version) == 0 && api.version < kOldestVersion) {
    fail(ErrorKind::unavailable,
         "The NVIDIA driver is for CUDA {}.{}, and graphkiln needs 12.0 or later. Update it.",
         api.version / 1000, api.version % 1000 / 10);
  }
  GK_CUDA_DRIVER_FUNCTIONS(GK_BIND_FUNCTION)
  Result result = api.cuInit(0);
  int first = 0;
  if (result == 0) result = api.cuDeviceGet(&first, 0);
  if (result == 0) result = api.cuDeviceGetCount(&api.device_count);
  if (result != 0) {
    fail(ErrorKind::unavailable,
         "The NVIDIA driver found no usable GPU ({}). Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the "
         "cpu target.",
         describe(api, result));
  }
  return api;
}

}  // namespace

void DriverApi::check(Result result, const char* action) const {
  if (result == 0) return;
  fail(result == gpu::kOutOfMemory ? ErrorKind::out_of_memory : ErrorKind::device,
       "The GPU failed to {} ({}).", action, describe(*this, result));
}

int DriverApi::device(int index) const {
  if (index < 0 || index >= device_count) {
    fail(ErrorKind::unavailable, "There is no GPU {}: the NVIDIA driver shows {}, numbered from 0.", index,
         device_count);
  }
  int handle = 0;
  check(cuDeviceGet(&handle, index), "open");
  return handle;
}

const DriverApi& driver_api() {
  static const DriverApi api = load_driver();
  return api;
}

}  // namespace gk::cuda
