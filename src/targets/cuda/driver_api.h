// The part of CUDA's driver interface that graphkiln uses, declared here so that building needs no toolkit.
#pragma once

#include <cstddef>
#include <cstdint>

#include "targets/gpu/function_table.h"
#include "targets/gpu/stream_driver.h"

namespace gk::cuda {

using Result = int;
using gpu::Handle;
using DevicePointer = void*;

enum class DeviceAttribute : int {
  kilohertz = 13,
  multiprocessors = 16,
  memory_kilohertz = 36,
  memory_bus_bits = 37,
  l2_bytes = 38,
  threads_per_multiprocessor = 39,
  major = 75,
  minor = 76,
  shared_bytes_per_multiprocessor = 81,
  shared_bytes_per_block = 97,
};

enum class FunctionAttribute : int {
  static_shared_bytes = 1,
  max_dynamic_shared_bytes = 8,
  shared_percentage = 9,
  large_clusters = 14
};

struct LaunchAttribute {
  enum class Id : int { cluster = 4, programmatic_serialization = 6 };
  Id id;
  alignas(8) unsigned value[16];
};

struct LaunchConfig {
  gpu::LaunchShape shape;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct KernelNodeParams {
  Handle function;
  gpu::LaunchShape shape;
  void** parameters;
  void** extra;
  Handle kernel;
  Handle context;
};

// X(name, parameters...) for each function, under the name that the library exports.
#define GK_CUDA_DRIVER_FUNCTIONS(X)                                                                         \
  X(cuInit, unsigned)                                                                                       \
  X(cuDriverGetVersion, int*)                                                                               \
  X(cuGetErrorString, Result, const char**)                                                                 \
  X(cuDeviceGetCount, int*)                                                                                 \
  X(cuCtxGetCurrent, Handle*)                                                                               \
  X(cuStreamWaitEvent, Handle, Handle, unsigned)                                                            \
  X(cuDeviceGet, int*, int)                                                                                 \
  X(cuDeviceGetName, char*, int, int)                                                                       \
  X(cuDeviceGetAttribute, int*, DeviceAttribute, int)                                                       \
  X(cuDevicePrimaryCtxRetain, Handle*, int)                                                                 \
  X(cuCtxPushCurrent_v2, Handle)                                                                            \
  X(cuCtxPopCurrent_v2, Handle*)                                                                            \
  X(cuMemAlloc_v2, DevicePointer*, std::size_t)                                                             \
  X(cuMemFree_v2, DevicePointer)                                                                            \
  X(cuMemHostAlloc, void**, std::size_t, unsigned)                                                          \
  X(cuMemFreeHost, void*)                                                                                   \
  X(cuMemcpyAsync, DevicePointer, const void*, std::size_t, Handle)                                         \
  X(cuMemsetD8Async, DevicePointer, unsigned char, std::size_t, Handle)                                     \
  X(cuStreamCreate, Handle*, unsigned)                                                                      \
  X(cuStreamSynchronize, Handle)                                                                            \
  X(cuEventCreate, Handle*, unsigned)                                                                       \
  X(cuEventRecord, Handle, Handle)                                                                          \
  X(cuEventSynchronize, Handle)                                                                             \
  X(cuEventDestroy_v2, Handle)                                                                              \
  X(cuModuleLoadData, Handle*, const void*)                                                                 \
  X(cuModuleUnload, Handle)                                                                                 \
  X(cuModuleGetFunction, Handle*, Handle, const char*)                                                      \
  X(cuFuncGetAttribute, int*, FunctionAttribute, Handle)                                                    \
  X(cuFuncSetAttribute, Handle, FunctionAttribute, int)                                                     \
  X(cuLaunchKernelEx, const LaunchConfig*, Handle, void**, void**)                                          \
  X(cuStreamBeginCapture_v2, Handle, int)                                                                   \
  X(cuStreamEndCapture, Handle, Handle*)                                                                    \
  X(cuStreamGetCaptureInfo_v2, Handle, int*, std::uint64_t*, Handle*, const Handle**, std::size_t*)         \
  X(cuStreamUpdateCaptureDependencies, Handle, Handle*, std::size_t, unsigned)                              \
  X(cuGraphInstantiateWithFlags, Handle*, Handle, unsigned long long)                                       \
  X(cuGraphLaunch, Handle, Handle)                                                                          \
  X(cuGraphExecKernelNodeSetParams_v2, Handle, Handle, const KernelNodeParams*)                             \
  X(cuGraphExecDestroy, Handle)                                                                             \
  X(cuGraphDestroy, Handle)                                                                                 \
  X(cuTensorMapEncodeTiled, void*, int, unsigned, const void*, const std::uint64_t*, const std::uint64_t*,  \
    const unsigned*, const unsigned*, int, int, int, int)                                                   \
  X(cuTensorMapEncodeIm2col, void*, int, unsigned, const void*, const std::uint64_t*, const std::uint64_t*, \
    const int*, const int*, unsigned, unsigned, const unsigned*, int, int, int, int)

struct DriverApi {
  GK_CUDA_DRIVER_FUNCTIONS(GK_DECLARE_FUNCTION)
  int version = 0;  ///< As 12040.
  int device_count = 0;

  /// The driver's handle of a visible device. Throws `unavailable` if there are not that many.
  int device(int index) const;

  /// Throws, naming the action, unless the result is success.
  void check(Result result, const char* action) const;
};

/// Loads and starts the driver on first use. Throws `unavailable` if there is none, or no GPU.
const DriverApi& driver_api();

}  // namespace gk::cuda
