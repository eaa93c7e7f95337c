// Element types, and conversion of single elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace gk {

/// The types after f64 are *coded*: an element takes one byte in memory (the low bits, for those under eight
/// bits), and kernels only move them. `convert` to or from them is decomposed before fusion.
enum class DType : std::uint8_t {
  boolean,
  i8,
  u8,
  i16,
  u16,
  i32,
  u32,
  i64,
  u64,
  f16,
  bf16,
  f32,
  f64,
  f8e4m3fn,
  f8e4m3fnuz,
  f8e5m2,
  f8e5m2fnuz,
  f8e8m0,
  f4e2m1,
  i4,
  u4,
  i2,
  u2,
};

std::size_t size_of(DType type);
int bits_of(DType type);
bool is_float(DType type);
bool is_signed(DType type);
inline bool is_integer(DType type) { return !is_float(type) && type != DType::boolean; }
inline bool is_half(DType type) { return type == DType::f16 || type == DType::bf16; }
inline bool is_coded(DType type) { return type > DType::f64; }

/// The type in which arithmetic on `type` is done: half precision is only a storage format.
inline DType compute_type(DType type) { return is_half(type) ? DType::f32 : type; }

/// The largest finite value.
double max_value(DType type);

/// The name in the text form, as "float_type" or "half_type".
std::string_view to_string(DType type);

/// Read and write one element, at any alignment. Writing rounds floats to nearest even; overflow gives
/// infinity, else NaN, else the largest value. Floats become integers by truncation, saturating, with NaN as
/// 0. Integers wrap. Anything but 0 is true.
double load_double(DType type, const std::byte* address);
std::int64_t load_int(DType type, const std::byte* address);
void store_double(DType type, std::byte* address, double value);
void store_int(DType type, std::byte* address, std::int64_t value);

}  // namespace gk
