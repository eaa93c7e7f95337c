// Lowering one call, by the table of operators.
#pragma once

#include "import/aten/scope.h"

namespace gk::aten {

/// Defines its results in the scope, with the types and sizes that PyTorch declares.
void import_call(ir::Module& module, Scope& scope, const Call& call);
/// Each in turn. An error names the node.
void import_calls(ir::Module& module, Scope& scope, const std::vector<Call>& calls);

}  // namespace gk::aten
