#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "targets/gpu/compiler.h"

#define GK_HIPRTC_FUNCTIONS(X)                                                                          \
  X(hiprtcCreateProgram, void**, const char*, const char*, int, const char* const*, const char* const*) \
  X(hiprtcCompileProgram, void*, int, const char* const*)                                               \
  X(hiprtcGetProgramLogSize, void*, std::size_t*)                                                       \
  X(hiprtcGetProgramLog, void*, char*)                                                                  \
  X(hiprtcGetCodeSize, void*, std::size_t*)                                                             \
  X(hiprtcGetCode, void*, char*)                                                                        \
  X(hiprtcDestroyProgram, void**)

#define GK_COMGR_FUNCTIONS(X)              \
  X(amd_comgr_get_isa_count, std::size_t*) \
  X(amd_comgr_get_isa_name, std::size_t, const char**)

namespace gk::hip {

/// intrinsics.cuh.
std::vector<gpu::Header> embedded_headers();

/// hipRTC for an architecture, such as "gfx942". Throws `unavailable` if it is missing or too old.
std::unique_ptr<gpu::Compiler> make_compiler(const std::string& architecture);

}  // namespace gk::hip
