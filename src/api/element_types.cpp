#include "api/element_types.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace gk::api {
namespace {

constexpr int kFirstNumber = 2;
constexpr std::array kTypes = {
    DType::boolean,    DType::f16,      DType::f32,    DType::f64,  DType::u8,         DType::i8,
    DType::u16,        DType::i16,      DType::i32,    DType::i64,  DType::u32,        DType::u64,
    DType::f8e4m3fnuz, DType::f8e4m3fn, DType::f8e5m2, DType::bf16, DType::f8e5m2fnuz, DType::f8e8m0,
    DType::f4e2m1,     DType::i4,       DType::u4,     DType::i2,   DType::u2};

}  // namespace

int number_of(DType type) {
  return kFirstNumber + static_cast<int>(std::ranges::find(kTypes, type) - kTypes.begin());
}

DType type_numbered(std::int64_t number) {
  if (number < kFirstNumber || number >= kFirstNumber + std::ssize(kTypes))
    fail(ErrorKind::invalid_input, "{} is no element type", number);
  return kTypes[number - kFirstNumber];
}

DType type_named(std::string_view name) {
  for (const DType type : kTypes) {
    if (to_string(type) == name || to_string(type) == format("{}_type", name)) return type;
  }
  fail(ErrorKind::invalid_input, "{} is no element type: expected one such as float_type", quote(name));
}

}  // namespace gk::api
