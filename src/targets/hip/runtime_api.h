// The part of HIP's runtime interface that graphkiln uses, declared here so that building needs no ROCm.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "targets/gpu/function_table.h"

namespace gk::hip {

/// hipDeviceProp_tR0600.
struct alignas(8) DeviceProperties {
  std::array<char, 256> name;
  std::array<std::byte, 904> unread;
  std::array<char, 256> architecture;
  std::array<std::byte, 56> also_unread;
};

struct KernelNodeParams {
  std::array<unsigned, 3> block;
  void** extra;
  void* function;
  std::array<unsigned, 3> grid;
  void** parameters;
  unsigned shared_bytes;
};

#define GK_HIP_FUNCTIONS(X)                                                                             \
  X(hipGetDeviceCount, int*)                                                                            \
  X(hipGetDevice, int*)                                                                                 \
  X(hipSetDevice, int)                                                                                  \
  X(hipGetLastError, void)                                                                              \
  X(hipDrvGetErrorString, int, const char**)                                                            \
  X(hipGetDevicePropertiesR0600, gk::hip::DeviceProperties*, int)                                       \
  X(hipDeviceGetAttribute, int*, int, int)                                                              \
  X(hipMalloc, void**, std::size_t)                                                                     \
  X(hipFree, void*)                                                                                     \
  X(hipHostMalloc, void**, std::size_t, unsigned)                                                       \
  X(hipHostFree, void*)                                                                                 \
  X(hipMemcpyAsync, void*, const void*, std::size_t, int, void*)                                        \
  X(hipMemsetD8Async, void*, unsigned char, std::size_t, void*)                                         \
  X(hipStreamCreateWithFlags, void**, unsigned)                                                         \
  X(hipStreamSynchronize, void*)                                                                        \
  X(hipStreamWaitEvent, void*, void*, unsigned)                                                         \
  X(hipEventCreateWithFlags, void**, unsigned)                                                          \
  X(hipEventRecord, void*, void*)                                                                       \
  X(hipEventSynchronize, void*)                                                                         \
  X(hipEventDestroy, void*)                                                                             \
  X(hipModuleLoadData, void**, const void*)                                                             \
  X(hipModuleUnload, void*)                                                                             \
  X(hipModuleGetFunction, void**, void*, const char*)                                                   \
  X(hipModuleLaunchKernel, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    void*, void**, void**)                                                                              \
  X(hipStreamBeginCapture, void*, int)                                                                  \
  X(hipStreamEndCapture, void*, void**)                                                                 \
  X(hipStreamGetCaptureInfo_v2, void*, int*, std::uint64_t*, void**, void* const**, std::size_t*)       \
  X(hipGraphInstantiateWithFlags, void**, void*, unsigned long long)                                    \
  X(hipGraphLaunch, void*, void*)                                                                       \
  X(hipGraphExecKernelNodeSetParams, void*, void*, const gk::hip::KernelNodeParams*)                    \
  X(hipGraphExecDestroy, void*)                                                                         \
  X(hipGraphDestroy, void*)

#define GK_HIP_CONSTANTS(X)                    \
  X(hipMemcpyDefault, 4)                       \
  X(hipDeviceAttributeL2CacheSize, 19)         \
  X(hipDeviceAttributeMultiprocessorCount, 63) \
  X(hipDeviceAttributeWallClockRate, 10017)

GK_HIP_CONSTANTS(GK_DEFINE_CONSTANT)

struct RuntimeApi {
  GK_HIP_FUNCTIONS(GK_DECLARE_FUNCTION)
  int device_count = 0;

  /// Throws, naming the action, unless the status is success.
  void check(int status, const char* action) const;

  /// Throws `unavailable` if there are not that many devices.
  void require(int device) const;
  /// Its texts end within their arrays.
  DeviceProperties properties(int device) const;
  int attribute(int device, int which) const;
};

/// Loads and starts the runtime on first use. Throws `unavailable` if there is none, or no GPU.
const RuntimeApi& runtime_api();

/// Whether the runtime loads and shows a device with this index.
bool has_gpu(int device);

/// Makes a device this thread's current one while it lives.
class CurrentDevice {
 public:
  explicit CurrentDevice(int device);
  CurrentDevice(const CurrentDevice&) = delete;
  CurrentDevice& operator=(const CurrentDevice&) = delete;
  ~CurrentDevice();

 private:
  int device_;
  int outer_ = 0;
};

}  // namespace gk::hip
