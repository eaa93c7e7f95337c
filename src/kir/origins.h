#pragma once

#include "kir/plan.h"

namespace gk::kir {

/// Adds to each running kernel's origins the model's nodes that rewriting merged into them (ir/lineage.h).
void complete_origins(Plan& plan);

}  // namespace gk::kir
