#pragma once

#include <string>
#include <string_view>

namespace gk {

/// XXH3's 128 bits, as 32 hexadecimal digits. Saved files depend on it.
std::string content_hash(std::string_view bytes);

}  // namespace gk
