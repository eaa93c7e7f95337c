// Learns about the symbols of a model's inputs from the module that was built with them.
#pragma once

#include "import/onnx/inputs.h"

namespace gk::onnx {

/// What to build the module again with; empty if that would gain nothing.
/// - Hints at which more requirements hold, so that made-up inputs run. Those that `options` gives are kept.
/// - The least legal sizes. They turn max(h - 1, 0) / 2 + 1, as exporters compute a size, into (h + 1) / 2,
/// as a
///   convolution does, so that the two are known to be one size.
Symbols refine_symbols(const ir::Module& module, const ImportOptions& options);

}  // namespace gk::onnx
