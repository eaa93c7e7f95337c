#pragma once

#include <string_view>

#include "ops/builder.h"

namespace gk::ops {

/// The fp32 values of a vector of bytes in one of GGUF's block formats, as "q4_0".
Value decode_gguf(Builder& b, Value bytes, std::string_view format);

}  // namespace gk::ops
