// Turns the inputs that a graph declares into parameters with symbolic dimensions.
#pragma once

#include <map>
#include <string>

#include "import/onnx/import.h"
#include "import/onnx/item.h"
#include "import/onnx/proto.h"

namespace gk::onnx {

/// Symbols by their name.
using Symbols = std::map<std::string, Expr>;

/// Adds a parameter for each input. A symbol that neither `options` nor `symbols` covers gets a hint guessed
/// from its name and place.
Items declare_inputs(const GraphProto& graph, const ImportOptions& options, const Symbols& symbols,
                     ir::Module& module);

/// The typical dimensions that `options` gives for a parameter, or null.
const Ints* given_hints(const ImportOptions& options, const std::string& name, std::size_t position);

}  // namespace gk::onnx
