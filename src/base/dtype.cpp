#include "base/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace gk {
namespace {

enum class Family : std::uint8_t {
  signed_integer,
  unsigned_integer,
  ieee,         ///< The top exponent holds infinity and NaN.
  finite,       ///< All ones is NaN.
  unique_zero,  ///< Negative zero is NaN.
  no_special,
  exponent_only,
};

struct Info {
  std::string_view name;
  int bits;
  Family family;
  int mantissa = 0;
  int bias = 0;
};

constexpr std::array kTypes = {
    Info{"bool_type", 8, Family::unsigned_integer},
    Info{"int8_type", 8, Family::signed_integer},
    Info{"uint8_type", 8, Family::unsigned_integer},
    Info{"int16_type", 16, Family::signed_integer},
    Info{"uint16_type", 16, Family::unsigned_integer},
    Info{"int32_type", 32, Family::signed_integer},
    Info{"uint32_type", 32, Family::unsigned_integer},
    Info{"int64_type", 64, Family::signed_integer},
    Info{"uint64_type", 64, Family::unsigned_integer},
    Info{"half_type", 16, Family::ieee, 10, 15},
    Info{"bf16_type", 16, Family::ieee, 7, 127},
    Info{"float_type", 32, Family::ieee, 23, 127},
    Info{"double_type", 64, Family::ieee, 52, 1023},
    Info{"fp8e4m3fn_type", 8, Family::finite, 3, 7},
    Info{"fp8e4m3fnuz_type", 8, Family::unique_zero, 3, 8},
    Info{"fp8e5m2_type", 8, Family::ieee, 2, 15},
    Info{"fp8e5m2fnuz_type", 8, Family::unique_zero, 2, 16},
    Info{"fp8e8m0_type", 8, Family::exponent_only, 0, 127},
    Info{"fp4e2m1_type", 4, Family::no_special, 1, 1},
    Info{"int4_type", 4, Family::signed_integer},
    Info{"uint4_type", 4, Family::unsigned_integer},
    Info{"int2_type", 2, Family::signed_integer},
    Info{"uint2_type", 2, Family::unsigned_integer},
};

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

const Info& info_of(DType type) { return kTypes[static_cast<std::size_t>(type)]; }

template <class T>
T read(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <class T>
void write(std::byte* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

std::uint64_t mask_of(int bits) { return ~std::uint64_t{0} >> (64 - bits); }

std::uint64_t load_bits(const Info& info, const std::byte* address) {
  switch (info.bits) {
    case 64: return read<std::uint64_t>(address);
    case 32: return read<std::uint32_t>(address);
    case 16: return read<std::uint16_t>(address);
    default: return read<std::uint8_t>(address) & mask_of(info.bits);
  }
}

void store_bits(const Info& info, std::byte* address, std::uint64_t bits) {
  switch (info.bits) {
    case 64: write(address, bits); break;
    case 32: write(address, static_cast<std::uint32_t>(bits)); break;
    case 16: write(address, static_cast<std::uint16_t>(bits)); break;
    default: write(address, static_cast<std::uint8_t>(bits & mask_of(info.bits)));
  }
}

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

/// The code of the largest finite value of a narrow float.
std::uint64_t largest_code(const Info& info) {
  const std::uint64_t ones = mask_of(info.bits - 1);
  switch (info.family) {
    case Family::ieee: return ones - (std::uint64_t{1} << info.mantissa);
    case Family::finite: return ones - 1;
    case Family::exponent_only: return 254;
    default: return ones;
  }
}

double decode(const Info& info, std::uint64_t code) {
  if (info.family == Family::exponent_only)
    return code == 255 ? kNaN : power_of_two(static_cast<int>(code) - 127);
  const std::uint64_t magnitude = code & mask_of(info.bits - 1);
  const double sign = magnitude == code ? 1 : -1;
  if (info.family == Family::unique_zero && magnitude == 0 && sign < 0) return kNaN;
  if (magnitude > largest_code(info)) {
    return info.family == Family::ieee && magnitude == largest_code(info) + 1 ? sign * kInfinity : kNaN;
  }
  const auto exponent = static_cast<int>(magnitude >> info.mantissa);
  const std::uint64_t hidden = exponent > 0 ? std::uint64_t{1} << info.mantissa : 0;
  return sign * static_cast<double>(hidden | (magnitude & mask_of(info.mantissa))) *
         power_of_two(std::max(exponent, 1) - info.bias - info.mantissa);
}

std::uint64_t encode(const Info& info, double value) {
  if (info.family == Family::exponent_only) {
    if (!(value >= 0) || std::isinf(value)) return 255;
    int exponent = 0;
    const double fraction = std::frexp(value, &exponent);
    return value == 0 ? 0 : std::clamp(exponent + (fraction >= 0.75 ? 127 : 126), 0, 255);
  }
  const std::uint64_t sign_bit = std::uint64_t{1} << (info.bits - 1);
  const std::uint64_t sign = std::signbit(value) ? sign_bit : 0;
  const std::uint64_t largest = largest_code(info);
  const bool unique_zero = info.family == Family::unique_zero;
  if (std::isnan(value))
    return unique_zero || info.family == Family::no_special ? sign_bit : sign | (sign_bit - 1);

  const double size = std::min(std::fabs(value), 0x1p200);
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<std::uint64_t>(size) >> 52U) - 1023, 1 - info.bias);
  // A significand that rounds up to the next power of two carries into the exponent by itself.
  const auto significand =
      static_cast<std::uint64_t>(std::nearbyint(size * power_of_two(info.mantissa - exponent)));
  const std::uint64_t code =
      (static_cast<std::uint64_t>(exponent + info.bias - 1) << info.mantissa) + significand;
  if (code <= largest) return code == 0 && unique_zero ? 0 : sign | code;
  if (unique_zero) return sign_bit;
  return sign | (info.family == Family::no_special ? largest : largest + 1);
}

std::uint64_t truncate(const Info& info, double value) {
  if (std::isnan(value)) return 0;
  const bool has_sign = info.family == Family::signed_integer;
  const int digits = info.bits - static_cast<int>(has_sign);
  const double limit = power_of_two(digits);
  if (value >= limit) return mask_of(digits);
  if (!has_sign) return value <= 0 ? 0 : static_cast<std::uint64_t>(value);
  return static_cast<std::uint64_t>(static_cast<std::int64_t>(std::max(value, -limit)));
}

}  // namespace

std::size_t size_of(DType type) { return (info_of(type).bits + 7) / 8; }
int bits_of(DType type) { return info_of(type).bits; }
bool is_float(DType type) { return info_of(type).family >= Family::ieee; }
std::string_view to_string(DType type) { return info_of(type).name; }

bool is_signed(DType type) {
  const Family family = info_of(type).family;
  return family != Family::unsigned_integer && family != Family::exponent_only;
}

double max_value(DType type) {
  const Info& info = info_of(type);
  if (type == DType::boolean) return 1;
  if (type == DType::f64) return std::numeric_limits<double>::max();
  if (is_float(type)) return decode(info, largest_code(info));
  return static_cast<double>(mask_of(info.bits - static_cast<int>(is_signed(type))));
}

double load_double(DType type, const std::byte* address) {
  if (type == DType::f32) return read<float>(address);
  if (type == DType::f64) return read<double>(address);
  if (type == DType::u64) return static_cast<double>(read<std::uint64_t>(address));
  if (!is_float(type)) return static_cast<double>(load_int(type, address));
  return decode(info_of(type), load_bits(info_of(type), address));
}

std::int64_t load_int(DType type, const std::byte* address) {
  if (is_float(type))
    return static_cast<std::int64_t>(truncate(info_of(DType::i64), load_double(type, address)));
  const Info& info = info_of(type);
  const std::uint64_t bits = load_bits(info, address);
  if (type == DType::boolean) return static_cast<std::int64_t>(bits != 0);
  if (info.family == Family::unsigned_integer) return static_cast<std::int64_t>(bits);
  return static_cast<std::int64_t>(bits << (64 - info.bits)) >> (64 - info.bits);
}

void store_double(DType type, std::byte* address, double value) {
  const Info& info = info_of(type);
  if (type == DType::f32) {
    write(address, static_cast<float>(value));
  } else if (type == DType::f64) {
    write(address, value);
  } else if (type == DType::boolean) {
    write(address, value != 0);
  } else {
    store_bits(info, address, is_float(type) ? encode(info, value) : truncate(info, value));
  }
}

void store_int(DType type, std::byte* address, std::int64_t value) {
  if (type == DType::f32) {
    write(address, static_cast<float>(value));
  } else if (is_integer(type)) {
    store_bits(info_of(type), address, static_cast<std::uint64_t>(value));
  } else {
    store_double(type, address, static_cast<double>(value));
  }
}

}  // namespace gk
