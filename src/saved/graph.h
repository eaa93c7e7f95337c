// The portable graph in a saved file. Operators, functions, types and attributes stand by their names, so
// renaming one, or changing what it means, needs a translation in read_graph.cpp.
#pragma once

#include <array>

#include "ir/module.h"
#include "saved/container.h"

namespace gk::saved {

/// The names of Requirement::Kind.
inline constexpr std::array<std::pair<ir::Requirement::Kind, const char*>, 3> kRelations = {{
    {ir::Requirement::Kind::equal, "equal"},
    {ir::Requirement::Kind::at_most, "at_most"},
    {ir::Requirement::Kind::equal_or_one, "equal_or_one"},
}};

/// Adds the weights to the document's data, without copying them.
Item write_graph(const ir::Module& module, Document& document);

/// Checks every instruction by its shape rule.
ir::Module read_graph(const Item& graph, const Document& document);

}  // namespace gk::saved
