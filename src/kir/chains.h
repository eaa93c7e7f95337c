#pragma once

#include "kir/plan.h"

namespace gk::kir {

/// Joins each elementwise kernel to the last one that it waits for, if at each point it reads only what that
/// one wrote there. All values are still stored, so this saves launches and not traffic: it is for the steps
/// of a loop, which are small and cannot overlap.
void join_chains(Plan& plan);

}  // namespace gk::kir
