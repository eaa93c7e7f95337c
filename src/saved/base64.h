#pragma once

#include <string>
#include <string_view>

#include "base/tensor.h"

namespace gk::saved {

/// With the standard alphabet, and padding.
std::string to_base64(std::string_view bytes);

/// The bytes as a vector of uint8. Rejects any other text.
Tensor from_base64(std::string_view text);

}  // namespace gk::saved
