#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/device.h"
#include "targets/gpu/architecture.h"

namespace gk::cuda {

std::vector<std::string> architecture_names();

/// A typical card of the architecture with this name. Throws invalid_input, listing the known ones, for
/// others.
gpu::Architecture named_architecture(const std::string& name);

/// That of a GPU here.
gpu::Architecture device_architecture(int device = 0);

/// Of a GPU here, if its architecture is a known one.
std::optional<runtime::PeakRates> device_peak_rates(int device);

}  // namespace gk::cuda
