// The reference: the plain meaning of each operator. It shares no code with the kernels.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/module.h"

namespace gk::ref {

/// Computes one instruction that is not a parameter, branch, loop or get. Symbols that it defines are added
/// to `sizes`.
Tensor evaluate(const ir::Instruction& instruction, std::span<const Tensor> inputs, Bindings& sizes);

/// Sees each result of the outermost module as it is computed.
using Observer = std::function<void(const ir::Instruction&, const Tensor&)>;

/// Runs a module on one tensor for each parameter. `sizes` holds the symbols of outer modules, if any.
std::vector<Tensor> run(const ir::Module& module, std::span<const Tensor> inputs, Bindings sizes = {},
                        const Observer& observer = {});

}  // namespace gk::ref
