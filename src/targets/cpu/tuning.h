#pragma once

#include <vector>

#include "targets/cpu/step.h"

namespace gk::cpu {

/// A step that times the candidates in its first run, on real data, and keeps to the fastest from then on.
/// Each must give the same result when it is run again.
std::unique_ptr<Step> fastest_of(std::vector<std::unique_ptr<Step>> candidates);

}  // namespace gk::cpu
