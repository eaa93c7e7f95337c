#pragma once

#include "ir/module.h"

namespace gk::api {

/// Whether two modules have the same inputs, instructions and literals. The names of dynamic dimensions,
/// nodes and outputs do not count.
bool same_graph(const ir::Module& first, const ir::Module& second);

}  // namespace gk::api
