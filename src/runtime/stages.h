// Cuts a module where the host has to act: at operators with no kernel, and where data decides a size.
#pragma once

#include <vector>

#include "kir/lower.h"

namespace gk::runtime {

/// Kernels that run without the host, then the host's instructions that need their results. All Values here
/// belong to the whole module.
struct Stage {
  std::vector<ir::Requirement> requirements;  ///< Those whose symbols first have values at this stage.
  ir::Values draws;                           ///< Random numbers, which need no kernel and so come first.
  ir::Module graph;                           ///< It has no outputs if there are no kernels.
  ir::Values inputs;                          ///< For each parameter of `graph`.
  ir::Values outputs;                         ///< For each output of `graph`.
  ir::Values host_steps;
  ir::Values expired;  ///< No later stage reads these.
};

/// Whether the host has the value without any kernel or host step.
inline bool is_known_to_host(ir::Value value) {
  return value->is(ir::Op::constant) || value->is(ir::Op::dim_value);
}

/// As few stages as the module allows. Each of the module's outputs is the output of a stage, and so is new
/// memory, except a lone bool: that is a loop's condition, which the host should not have to wait for.
std::vector<Stage> split_into_stages(const ir::Module& module, const kir::Capabilities& capabilities,
                                     bool is_body);

}  // namespace gk::runtime
