#pragma once

#include "ir/module.h"

namespace gk::kir {

/// Gives each product with 4-bit weights the operands that Int4 describes for a target that packs weights.
/// The instruction then has a meaning only to fusion.
void pack_int4_weights(ir::Module& module);

}  // namespace gk::kir
