// Turns the inputs that a graph declares into parameters with symbolic dimensions.
#pragma once

#include <map>
#include <string>

#include "import/onnx/import.h"
#include "import/onnx/item.h"
#include "import/onnx/proto.h"

namespace gk::onnx {

/// Typical sizes, by the name of their symbol.
using Hints = std::map<std::string, std::int64_t>;

/// Adds a parameter for each input. A symbol that neither `options` nor `hints` covers gets a hint guessed
/// from its name and place.
Items declare_inputs(const GraphProto& graph, const ImportOptions& options, const Hints& hints,
                     ir::Module& module);

/// The typical dimensions that `options` gives for a parameter, or null.
const Ints* given_hints(const ImportOptions& options, const std::string& name, std::size_t position);

/// Hints for the input symbols at which more of the module's requirements hold than at their own; empty if
/// there are none. Those that `options` gives are kept.
Hints better_hints(const ir::Module& module, const ImportOptions& options);

}  // namespace gk::onnx
