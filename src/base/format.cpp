// fmt's implementation is compiled here alone, so that no shared library is needed.
#define FMT_HEADER_ONLY
#include "base/format.h"

#include <fmt/format.h>

namespace gk {
namespace {

/// The length of the well-formed multi-byte UTF-8 character that `text` starts with, or 0.
std::size_t utf8_length(std::string_view text) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(text[i]); };
  const unsigned lead = byte(0);
  if (lead < 0xC2 || lead > 0xF4) return 0;
  const std::size_t length =
      2 + static_cast<std::size_t>(lead >= 0xE0) + static_cast<std::size_t>(lead >= 0xF0);
  if (text.size() < length) return 0;
  unsigned code = lead & (0xFFU >> (length + 1));
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0U) != 0x80) return 0;
    code = (code << 6U) | (byte(i) & 0x3FU);
  }
  // Below 0xA0 are control characters; below the others, overlong forms.
  constexpr unsigned kLeast[] = {0xA0, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code < 0xE000;
  return code >= kLeast[length - 2] && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

std::string detail::vformat(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    const std::size_t length = utf8_length(text);
    if (length > 0) {
      quoted += text.substr(0, length);
    } else if (byte < 0x20 || byte >= 0x7F) {
      quoted += gk::format("\\x{:02x}", static_cast<unsigned>(byte));
    } else {
      if (byte == '"' || byte == '\\') quoted += '\\';
      quoted += text[0];
    }
    text.remove_prefix(length > 0 ? length : 1);
  }
  return quoted + '"';
}

}  // namespace gk
