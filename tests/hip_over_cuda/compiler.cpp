// hipRTC on NVRTC. The real header declares each function, so a definition that differs does not compile.
#include <cuda.h>
#include <hip/hiprtc.h>
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "targets/gpu/compiler.h"

namespace gk::hip_over_cuda {
/// This folder's intrinsics.cuh, and NVIDIA's, which it includes.
std::vector<gpu::Header> embedded_headers();
}  // namespace gk::hip_over_cuda

namespace {

hiprtcResult translated(nvrtcResult result) {
  return result == NVRTC_SUCCESS ? HIPRTC_SUCCESS : HIPRTC_ERROR_COMPILATION;
}

nvrtcProgram native(hiprtcProgram program) { return reinterpret_cast<nvrtcProgram>(program); }

std::string architecture_option() {
  int major = 9;  // Compiling works with no GPU too.
  int minor = 0;
  cuInit(0);
  cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
  cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0);
  return "--gpu-architecture=sm_" + std::to_string(10 * major + minor);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
extern "C" {

hiprtcResult hiprtcCreateProgram(hiprtcProgram* program, const char* source, const char* name, int count,
                                 const char** texts, const char** names) {
  const std::vector<gk::gpu::Header> own = gk::hip_over_cuda::embedded_headers();
  std::vector<const char*> all_texts = {own[1].text};
  std::vector<const char*> all_names = {own[1].name};
  for (int i = 0; i < count; ++i) {
    all_texts.push_back(std::string_view(names[i]) == "intrinsics.cuh" ? own[0].text : texts[i]);
    all_names.push_back(names[i]);
  }
  return translated(nvrtcCreateProgram(reinterpret_cast<nvrtcProgram*>(program), source, name, count + 1,
                                       all_texts.data(), all_names.data()));
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram program, int count, const char** options) {
  if (std::find(options, options + count, std::string_view("--offload-arch=gfx1201")) == options + count)
    return HIPRTC_ERROR_INVALID_OPTION;
  const std::string architecture = architecture_option();
  const std::array own = {architecture.c_str(), "--std=c++17", "--device-as-default-execution-space", "-w"};
  return translated(nvrtcCompileProgram(native(program), own.size(), own.data()));
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t* size) {
  return translated(nvrtcGetProgramLogSize(native(program), size));
}
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char* log) {
  return translated(nvrtcGetProgramLog(native(program), log));
}
hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t* size) {
  return translated(nvrtcGetCUBINSize(native(program), size));
}
hiprtcResult hiprtcGetCode(hiprtcProgram program, char* code) {
  return translated(nvrtcGetCUBIN(native(program), code));
}
hiprtcResult hiprtcDestroyProgram(hiprtcProgram* program) {
  return translated(nvrtcDestroyProgram(reinterpret_cast<nvrtcProgram*>(program)));
}

int amd_comgr_get_isa_count(size_t* count) {
  *count = 1;
  return 0;
}
int amd_comgr_get_isa_name(size_t /*index*/, const char** name) {
  *name = "amdgcn-amd-amdhsa--gfx1201";
  return 0;
}
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
