#pragma once

#include <span>

#include "emulator/shim/machine.h"

namespace gk::emulator {

/// Adds a lane's share of the product of a warp's operands to `sums`. `halves` has the value of every code.
void add_products(MatrixInstruction instruction, std::span<const Offer> warp, int lane, const float* halves,
                  float* sums);

}  // namespace gk::emulator
