// Applies --int8, --fp8 and --int4-weights.
#pragma once

#include <functional>
#include <vector>

#include "api/program.h"
#include "options.h"

namespace gk::driver {

/// Calibrates on --calibration-data, or else on `samples`, and prints what was done.
void narrow(api::Program& program, const Options& options,
            const std::function<std::vector<std::vector<Tensor>>()>& samples, bool are_generated);

/// The relative RMS error that `verify` allows by default, if one of those flags is given.
std::optional<double> narrow_tolerance(const Options& options);

}  // namespace gk::driver
