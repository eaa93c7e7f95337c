#pragma once

#include <optional>

#include "kir/plan.h"

namespace gk::gpu {

/// A float that is rounded to the nearest value in the range of an 8-bit type, as saturate_all does it.
struct Saturation {
  kir::NodeId operand = kir::kNone;
  const char* type = "";  ///< In device code.
};

/// What a node saturates, if it is the end of such a conversion.
std::optional<Saturation> as_saturation(const kir::Kernel& kernel, kir::NodeId id);

}  // namespace gk::gpu
