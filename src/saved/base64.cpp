#include "saved/base64.h"

#include <array>

#include "saved/item.h"

namespace gk::saved {
namespace {

constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr std::uint8_t kNoDigit = 64;

constexpr std::array<std::uint8_t, 256> kValues = [] {
  std::array<std::uint8_t, 256> values{};
  values.fill(kNoDigit);
  for (std::size_t value = 0; value < kDigits.size(); ++value) values[kDigits[value]] = value;
  return values;
}();

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '=');
  char* next = text.data();
  unsigned bits = 0;
  int count = 0;
  for (const char byte : bytes) {
    bits = bits << 8U | static_cast<unsigned char>(byte);
    for (count += 8; count >= 6; count -= 6) *next++ = kDigits[bits >> (count - 6) & 63U];
  }
  if (count > 0) *next = kDigits[bits << (6 - count) & 63U];
  return text;
}

Tensor from_base64(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_last_not_of('=') + 1);
  if (text.size() % 4 != 0 || text.size() - digits.size() > 2) reject("its data is not base64");
  Tensor bytes(DType::u8, {std::ssize(digits) * 3 / 4});
  std::byte* next = bytes.data();
  unsigned bits = 0;
  int count = 0;
  for (const char digit : digits) {
    const std::uint8_t value = kValues[static_cast<unsigned char>(digit)];
    if (value == kNoDigit) reject("its data is not base64");
    bits = bits << 6U | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    *next++ = static_cast<std::byte>(bits >> count);
  }
  return bytes;
}

}  // namespace gk::saved
