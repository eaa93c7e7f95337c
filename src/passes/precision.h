// Chooses how each float is stored. See docs/precision.md.
#pragma once

#include <string>
#include <vector>

#include "ir/module.h"

namespace gk::passes {

/// Stores in fp32 what a module keeps in half but half cannot hold, and gives the operands of each matrix
/// product, convolution and attention one type. False for a module without half precision, which is left
/// alone.
bool widen_storage(ir::Module& module);

/// Also stores as `half` every fp32 value that can be. Returns a line for each surprise, as quantize_half.
std::vector<std::string> narrow_storage(ir::Module& module, DType half,
                                        const std::vector<std::vector<Tensor>>& samples,
                                        const std::vector<std::string>& op_names = {});

}  // namespace gk::passes
