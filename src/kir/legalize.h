#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kir/lower.h"

namespace gk::kir {

/// For each instruction by id, the name of the operator that it was decomposed from; else empty.
using Ancestry = std::vector<std::string_view>;

/// Decomposes everything that the target has no kernel for, and gives the operands of each anchor one type.
/// `notes` gets a line if narrow products are computed in floats.
Ancestry legalize(ir::Module& module, const Capabilities& capabilities, std::vector<std::string>& notes);

}  // namespace gk::kir
