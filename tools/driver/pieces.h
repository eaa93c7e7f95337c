// Parts of a graph as graphs of their own, for --trim and for narrowing down a mismatch.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "ir/module.h"

namespace gk::driver {

/// The graph with the same parameters and these outputs, each named "@" and its id. It keeps the checks that
/// come before the last of them.
ir::Module with_outputs(const ir::Module& module, const ir::Values& outputs);

/// The graph without its last `count` instructions, of which @return is one. The last that is left is its
/// output.
ir::Module trim(const ir::Module& module, std::size_t count);

/// By id, whether an instruction's result is the same in every run.
std::vector<bool> find_constants(const ir::Module& module);

/// All that the instructions up to `last` compute from the inputs and hand on to later ones, or return.
ir::Values live_after(const ir::Module& module, ir::Value last);

/// One instruction alone, with the operands and the result that it has on the reference.
struct Isolated {
  ir::Module module;
  std::vector<Tensor> inputs;
  Tensor result;
};

/// Runs the reference once, and gives `visit` each of the `chosen` instructions as it is reached.
void isolate_each(const ir::Module& module, std::span<const Tensor> inputs, const ir::Values& chosen,
                  const std::function<void(ir::Value, Isolated)>& visit);

}  // namespace gk::driver
