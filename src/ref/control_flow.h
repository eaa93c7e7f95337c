// The host's side of branches and loops, whoever runs their bodies.
//
// Sizes cross the edge of a body only as the shapes of values:
// - A body sees the outer symbols. Its parameters bind any others, anew in each iteration: so a carried value
//   changes shape where its parameter has a symbol of its own. No symbol leaves a body.
// - Each symbol in `defines` is a whole dimension of a type in Instruction::tuple, and takes the size that
// the
//   result has there. The scanned values of a loop that never runs have 0 for all such symbols.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "ir/module.h"

namespace gk::ref {

/// Runs Instruction::modules[body] with these outer symbols. The results must stay valid after later calls.
using BodyRunner = std::function<std::vector<Tensor>(std::size_t body, std::span<const Tensor> inputs,
                                                     const Bindings& sizes)>;

/// Gives the tuple of a branch or loop, and adds the symbols that it defines to `sizes`. Of the tensors'
/// bytes it reads only those of the limit, the conditions and the scanned values; the others may be on a
/// device.
std::vector<Tensor> run_control_flow(const ir::Instruction& instruction, std::span<const Tensor> inputs,
                                     Bindings& sizes, const BodyRunner& run_body);

}  // namespace gk::ref
