// Graphs of PyTorch's ATen operators to the IR.
#pragma once

#include "import/aten/graph.h"
#include "ir/module.h"

namespace gk::aten {

/// Throws, naming the node, at the first call that cannot be lowered.
ir::Module import_graph(const Graph& graph);

/// Why each such call cannot be lowered, by its name.
std::map<std::string, std::string> find_unsupported(const Graph& graph);

std::vector<std::string> operator_names();

}  // namespace gk::aten
