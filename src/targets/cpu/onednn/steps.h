#pragma once

#include "targets/cpu/onednn/library.h"
#include "targets/cpu/step.h"

namespace gk::cpu::onednn {

/// Whether oneDNN is known to be faster than our own kernels: it is where it can use bf16 or int8
/// instructions.
bool is_preferred(const kir::Kernel& kernel);

/// A step for an fp32, bf16 or int8 matmul or conv with constant weights, or null for anything that oneDNN
/// does not run. Only if it is `forced` does it take int8 where its sums may saturate.
std::unique_ptr<Step> plan_step(const Site& site, const Library& library, bool forced);

}  // namespace gk::cpu::onednn
