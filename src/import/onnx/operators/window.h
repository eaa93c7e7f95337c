#pragma once

#include "import/onnx/node.h"
#include "ops/builders/convolution.h"

namespace gk::onnx {

/// The window of these sizes that the attributes strides, dilations, pads, auto_pad and ceil_mode describe,
/// over `x`, which is laid out as [batch, channels, space...].
ops::Window read_window(const Node& node, Value x, const Dims& sizes);

}  // namespace gk::onnx
