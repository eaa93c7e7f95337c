#pragma once

#include <cstdint>
#include <string_view>

#include "base/dtype.h"
#include "targets/gpu/architecture.h"

namespace gk::gpu {

/// The instruction with which device/fragments.cuh multiplies this type, as "mfma"; empty if there is none.
inline std::string_view matrix_instruction(const Architecture& architecture, DType type) {
  if (architecture.has_mfma) return "mfma";
  if (!is_half(type)) return {};
  return architecture.has_mma ? "mma" : architecture.has_wmma ? "wmma" : "";
}

/// What the launch of a kernel that calls fixed_shared_memory() must ask for.
inline std::int64_t dynamic_shared_bytes(const Architecture& architecture, std::int64_t fixed_bytes) {
  return architecture.declares_shared_memory ? 0 : fixed_bytes;
}

}  // namespace gk::gpu
