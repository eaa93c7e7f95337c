// Items as msgpack or JSON.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "saved/item.h"

namespace gk::saved {

enum class Encoding : std::uint8_t { msgpack, json };

/// Throws invalid_input unless it is "msgpack" or "json".
Encoding encoding_named(const std::string& name);

std::string encode(const Item& item, Encoding encoding);
/// `bytes` must be exactly one item.
Item decode(std::string_view bytes, Encoding encoding);

}  // namespace gk::saved
