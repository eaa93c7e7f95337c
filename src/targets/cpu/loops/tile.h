// Operations on tiles of any element type.
#pragma once

#include <span>

#include "targets/cpu/simd/simd.h"

namespace gk::cpu {

/// The interpreter computes in four types only: bool is an fp32 0 or 1, and narrow integers are i64.
inline DType register_type(DType type) {
  if (type == DType::boolean || is_half(type)) return DType::f32;
  return is_integer(type) && type != DType::u64 ? DType::i64 : type;
}

/// `type` is a register type. Predicates give fp32, which is also what select's condition is.
TileFn find_map(const VectorOps& vectors, ir::Fn fn, DType type);
TileFn find_fold(const VectorOps& vectors, ir::Fn fn, DType type);
/// Between types as they are stored, one of which is a register type.
TileFn find_convert(const VectorOps& vectors, DType from, DType to);
/// On i64, as in sym/expr.h.
void floor_divide(const Tile& out, const Tile* in, Index rows, Index lanes);

/// Calls `fn`, on one long row if the tiles allow it. It may change `in`.
void apply(TileFn fn, Tile out, std::span<Tile> in, Index rows, Index lanes);

/// Copies elements of `size` bytes between tiles with any strides.
void copy_tile(const VectorOps& vectors, Index size, const Tile& to, const Tile& from, Index rows,
               Index lanes);

/// Copies, reading (or writing) each element `offsets` further on.
void gather_tile(Index size, const Tile& to, const Tile& from, const Tile& offsets, Index rows, Index lanes);
void scatter_tile(Index size, const Tile& to, const Tile& from, const Tile& offsets, Index rows, Index lanes);

/// The part of a tile that starts at this row and lane.
inline Tile advance(Tile tile, Index size, Index row, Index lane) {
  tile.data = static_cast<std::byte*>(tile.data) + (row * tile.row_stride + lane * tile.lane_stride) * size;
  return tile;
}

}  // namespace gk::cpu
