// The order and number of a kernel's loops.
#pragma once

#include "kir/indexing.h"

namespace gk::kir {

/// For each variable that a kernel binds to data, the index at which it reads that data, which is the best
/// guess at how the variable moves.
Substitution guess_positions(const Kernel& kernel);

/// An order in memory for a result over `axes` that follows the kernel's largest load.
Ints order_like_loads(const Kernel& kernel, const std::vector<Axis>& axes);

/// Gives Loops their axes: `axes` less the reduce axes, in the order of memory, merged where every access
/// allows it, and numbered from 0.
void arrange_loops(Kernel& kernel, const std::vector<Axis>& axes, std::vector<Axis> reduce_axes);

}  // namespace gk::kir
