#pragma once

#include <vector>

#include "import/onnx/node.h"

namespace gk::onnx {

/// Applies the function that the attribute `activation` of a fused com.microsoft operator names, if any.
Value fused_activation(Node& node, Value x, const std::vector<double>& parameters);

}  // namespace gk::onnx
