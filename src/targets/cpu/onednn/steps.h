#pragma once

#include "targets/cpu/onednn/library.h"
#include "targets/cpu/step.h"

namespace gk::cpu::onednn {

/// A step for an fp32 matmul or conv with constant weights, or null for anything that oneDNN does not run.
std::unique_ptr<Step> plan_step(const Site& site, const Library& library);

}  // namespace gk::cpu::onednn
