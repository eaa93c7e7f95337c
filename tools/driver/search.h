#pragma once

#include "job.h"

namespace gk::driver {

/// Does what --per-instruction, --reduce or --bisect asks for: compiles parts of the graph as it was read,
/// and checks each against the reference. Returns whether all agree. `tolerance.rms` must be set.
bool search_for_mismatch(Job& job, const Tolerance& tolerance);

}  // namespace gk::driver
