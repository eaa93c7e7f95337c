// HIP's runtime on CUDA's driver, showing the first GPU as a gfx1201. The real header gives every signature,
// structure and constant, so graphkiln's own declarations are put to the test.
#include <cuda.h>
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <type_traits>
#include <utility>

namespace {

constexpr unsigned kSharedBytes = 64 * 1024;

thread_local hipError_t last_error = hipSuccess;

hipError_t failed(hipError_t error) { return last_error = error; }

/// A handle, flag or address of HIP's, as whatever CUDA takes in its place.
template <class To, class From>
To as(From value) {
  return (To)value;  // NOLINT(modernize-avoid-c-style-cast,performance-no-int-to-ptr)
}

/// The two number their errors and flags alike.
template <class... Parameters, class... Arguments>
hipError_t call(CUresult (*function)(Parameters...), Arguments... arguments) {
  static CUctx_st* const context = [] {
    CUcontext primary = nullptr;
    if (cuInit(0) == CUDA_SUCCESS) cuDevicePrimaryCtxRetain(&primary, 0);
    return primary;
  }();
  cuCtxSetCurrent(context);
  const CUresult result = function(as<Parameters>(arguments)...);
  return result == CUDA_SUCCESS ? hipSuccess : failed(static_cast<hipError_t>(result));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

hipError_t hipGetDeviceCount(int* count) {
  *count = 1;
  return call(cuInit, 0);
}
hipError_t hipGetDevice(int* device) {
  *device = 0;
  return hipSuccess;
}
hipError_t hipSetDevice(int device) { return device == 0 ? hipSuccess : failed(hipErrorInvalidDevice); }
hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }
hipError_t hipDrvGetErrorString(hipError_t error, const char** text) {
  return call(cuGetErrorString, error, text);
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  *properties = {};
  std::strcpy(properties->gcnArchName, "gfx1201:xnack-");
  return call(cuDeviceGetName, properties->name, sizeof(properties->name), device);
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
  switch (attribute) {
    case hipDeviceAttributeMultiprocessorCount:
      return call(cuDeviceGetAttribute, value, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
    case hipDeviceAttributeL2CacheSize:
      return call(cuDeviceGetAttribute, value, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device);
    case hipDeviceAttributeWallClockRate: *value = 1'000'000; return hipSuccess;
    default: return failed(hipErrorInvalidValue);
  }
}

hipError_t hipMalloc(void** memory, size_t bytes) { return call(cuMemAlloc, memory, bytes); }
hipError_t hipFree(void* memory) { return call(cuMemFree, memory); }
hipError_t hipHostMalloc(void** memory, size_t bytes, unsigned flags) {
  return call(cuMemHostAlloc, memory, bytes, flags);
}
hipError_t hipHostFree(void* memory) { return call(cuMemFreeHost, memory); }
hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  return kind == hipMemcpyDefault ? call(cuMemcpyAsync, to, from, bytes, stream)
                                  : failed(hipErrorInvalidValue);
}
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t bytes, hipStream_t stream) {
  return call(cuMemsetD8Async, to, value, bytes, stream);
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return call(cuStreamCreate, stream, flags);
}
hipError_t hipStreamSynchronize(hipStream_t stream) { return call(cuStreamSynchronize, stream); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) {
  return call(cuStreamWaitEvent, stream, event, flags);
}
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return call(cuEventCreate, event, flags);
}
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return call(cuEventRecord, event, stream); }
hipError_t hipEventSynchronize(hipEvent_t event) { return call(cuEventSynchronize, event); }
hipError_t hipEventDestroy(hipEvent_t event) { return call(cuEventDestroy, event); }

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  return call(cuModuleLoadData, module, image);
}
hipError_t hipModuleUnload(hipModule_t module) { return call(cuModuleUnload, module); }

// NVIDIA's kernels cannot declare as much shared memory as AMD's, so every launch is given all of it.

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  const hipError_t error = call(cuModuleGetFunction, function, module, name);
  if (error != hipSuccess) return error;
  return call(cuFuncSetAttribute, *function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kSharedBytes);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                 unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                                 hipStream_t stream, void** parameters, void** extra) {
  if (shared_bytes > kSharedBytes) return failed(hipErrorInvalidValue);
  return call(cuLaunchKernel, function, grid_x, grid_y, grid_z, block_x, block_y, block_z, kSharedBytes,
              stream, parameters, extra);
}

hipError_t hipGraphExecKernelNodeSetParams(hipGraphExec_t executable, hipGraphNode_t node,
                                           const hipKernelNodeParams* params) {
  if (params->sharedMemBytes > kSharedBytes) return failed(hipErrorInvalidValue);
  const CUDA_KERNEL_NODE_PARAMS native{.func = static_cast<CUfunction>(params->func),
                                       .gridDimX = params->gridDim.x,
                                       .gridDimY = params->gridDim.y,
                                       .gridDimZ = params->gridDim.z,
                                       .blockDimX = params->blockDim.x,
                                       .blockDimY = params->blockDim.y,
                                       .blockDimZ = params->blockDim.z,
                                       .sharedMemBytes = kSharedBytes,
                                       .kernelParams = params->kernelParams,
                                       .extra = params->extra};
  return call(cuGraphExecKernelNodeSetParams, executable, node, &native);
}

hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  return call(cuStreamBeginCapture, stream, mode);
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return call(cuStreamEndCapture, stream, graph);
}
hipError_t hipStreamGetCaptureInfo_v2(hipStream_t stream, hipStreamCaptureStatus* status,
                                      unsigned long long* id, hipGraph_t* graph, const hipGraphNode_t** ends,
                                      size_t* count) {
  return call(cuStreamGetCaptureInfo_v3, stream, status, id, graph, ends, nullptr, count);
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* executable, hipGraph_t graph,
                                        unsigned long long flags) {
  return call(cuGraphInstantiateWithFlags, executable, graph, flags);
}
hipError_t hipGraphLaunch(hipGraphExec_t executable, hipStream_t stream) {
  return call(cuGraphLaunch, executable, stream);
}
hipError_t hipGraphExecDestroy(hipGraphExec_t executable) { return call(cuGraphExecDestroy, executable); }
hipError_t hipGraphDestroy(hipGraph_t graph) { return call(cuGraphDestroy, graph); }
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
