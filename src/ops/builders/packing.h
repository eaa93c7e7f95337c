// Small codes packed into words, lowest bits first. All work along the last axis.
#pragma once

#include <span>

#include "ops/builder.h"

namespace gk::ops {

/// Each `group` codes below `radix` are the digits of one number, stored in as few bits as hold any such.
struct Packing {
  std::int64_t radix = 2;
  std::int64_t group = 1;
};

/// From uint8 codes to words of an unsigned type, and back.
Value pack(Builder& b, Value codes, const Packing& packing, DType word);
Value unpack(Builder& b, Value words, const Packing& packing, Expr count);

/// Adds a last axis that holds the fields of `bits` bits of each unsigned word, as int32.
Value bit_fields(Builder& b, Value words, std::int64_t bits);

/// The fp32 value of each 4-bit code in a table.
Value look_up(Builder& b, Value codes, std::span<const double, 16> table);

}  // namespace gk::ops
