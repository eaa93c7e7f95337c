// How 4-bit weights lie in memory on a target that packs weights.
//
// They are padded to whole records of kInt4Depth rows, and to an even number of strips of kInt4Strip columns.
// Matmul::b and Int4::scales then have a column for each strip, which holds its records in order.
//
// A record's codes are the first operands of eight 16x8x16 tensor-core products, as 32-bit words in the order
// [k / 64, n % 8, k / 2 % 4, k / 16 % 4]. A word's nibbles are in the order [k % 2, k / 8 % 2, n / 8].
//
// Its scales are in the order [k / min(group, kInt4Depth), n % 8, scale or offset, n / 8]. A weight is
// (code - 8) * scale + offset.
#pragma once

#include <cstdint>

#include "ir/module.h"

namespace gk::kir {

inline constexpr std::int64_t kInt4Depth = 128;
inline constexpr std::int64_t kInt4Strip = 16;

/// Gives each product with 4-bit weights such operands. The instruction then has a meaning only to fusion.
void pack_int4_weights(ir::Module& module);

}  // namespace gk::kir
