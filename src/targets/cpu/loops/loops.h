#pragma once

#include "targets/cpu/step.h"

namespace gk::cpu {

/// For a kernel with no anchor.
std::unique_ptr<Step> plan_loops(const Site& site);

}  // namespace gk::cpu
