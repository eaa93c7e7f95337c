#pragma once

#include "api/listing/call.h"
#include "ops/builders/convolution.h"

namespace gk::api {

/// What an operator calls the attributes of its window.
struct WindowNames {
  const char* padding = "padding";
  const char* strides = "stride";
  const char* dilations = "dilation";
};

/// A window of these sizes over the first operand.
ops::Window read_window(const Call& c, const Dims& sizes, const WindowNames& names = {});

}  // namespace gk::api
