#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "targets/gpu/compiler.h"

#define GK_NVRTC_FUNCTIONS(X)                                                                          \
  X(nvrtcVersion, int*, int*)                                                                          \
  X(nvrtcGetNumSupportedArchs, int*)                                                                   \
  X(nvrtcGetSupportedArchs, int*)                                                                      \
  X(nvrtcCreateProgram, void**, const char*, const char*, int, const char* const*, const char* const*) \
  X(nvrtcCompileProgram, void*, int, const char* const*)                                               \
  X(nvrtcGetProgramLogSize, void*, std::size_t*)                                                       \
  X(nvrtcGetProgramLog, void*, char*)                                                                  \
  X(nvrtcGetCUBINSize, void*, std::size_t*)                                                            \
  X(nvrtcGetCUBIN, void*, char*)                                                                       \
  X(nvrtcDestroyProgram, void**)

namespace gk::cuda {

/// intrinsics.cuh.
std::vector<gpu::Header> embedded_headers();

/// NVRTC for an architecture, such as "sm_90a", and a driver, such as 12040, or any driver if that is 0.
/// Throws `unavailable` if it is missing or too old.
std::unique_ptr<gpu::Compiler> make_compiler(const std::string& architecture, int driver_version);

}  // namespace gk::cuda
