// The target-independent passes. Each keeps the names, order and types of parameters and outputs, and enters
// the bodies of branches and loops. The sizes of outputs may come to be spelled more plainly.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace gk::passes {

/// Simplifies, recognises composites, folds batch norm and merges sibling projections. Arithmetic on weights
/// stays in the graph, for the target to do once. Running it again changes nothing.
void optimize(ir::Module& module);

/// Optimizes, then stores as `half` (f16 or bf16) each float tensor that safely can be. `samples` holds
/// optional sets of inputs, on which ranges are measured. Returns a line for each thing unexpectedly kept
/// wide. With `op_names`, such as "dot" or "add", only those operators are narrowed.
std::vector<std::string> quantize_half(ir::Module& module, DType half,
                                       const std::vector<std::vector<Tensor>>& samples = {},
                                       const std::vector<std::string>& op_names = {});

/// Runs one of the passes that `optimize` is made of. Returns false if there is none of that name.
bool apply_pass(ir::Module& module, std::string_view name);
std::vector<std::string_view> pass_names();

}  // namespace gk::passes
