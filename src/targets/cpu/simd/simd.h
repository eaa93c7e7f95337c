// The vector loops, which are compiled once for each instruction set.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/dtype.h"
#include "ir/op.h"

namespace gk::cpu {

using Index = std::int64_t;

inline Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
inline Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

/// Rows of lanes. Strides count elements, and 0 repeats a value.
struct Tile {
  void* data = nullptr;
  Index row_stride = 0;
  Index lane_stride = 1;

  template <class T>
  T* row(Index index) const {
    return static_cast<T*>(data) + index * row_stride;
  }
};

/// An operation on tiles, done row after row. The lane stride is 1 in `out`, and 0 or 1 in the operands.
using TileFn = void (*)(const Tile& out, const Tile* in, Index rows, Index lanes);

/// Operations on fp32. Truth is 1 or 0. The getters give null for what has no vector loop.
struct VectorOps {
  TileFn (*map)(ir::Fn fn);
  /// On i32 as it is stored.
  TileFn (*map_i32)(ir::Fn fn);
  /// Reduces each row to its lane 0.
  TileFn (*fold)(ir::Fn fn);
  TileFn (*convert)(DType from, DType to);
  /// Copies 4-byte elements, bit for bit.
  TileFn copy;
  /// Copies 4-byte elements from a tile with a row stride of 1 to one with a lane stride of 1.
  TileFn transpose;
  /// One step of an online softmax. Replaces each score by exp(score - peak), having raised `peak` to the
  /// largest so far, and brings `total` up to date. Returns the factor for what was summed earlier.
  float (*soften)(float* scores, Index count, float scale, const float* bias, float& peak, float& total);
};

/// Consecutive elements of a row of the left operand. A convolution's row has one for each tap.
struct Segment {
  Index offset = 0;
  Index length = 0;
};

struct Quads;

/// c = a b + bias + addend, then optionally relu. Every column count is rounded up to whole vectors.
struct Product {
  Index rows = 0;
  Index columns = 0;

  const float* a = nullptr;
  const Index* row_offsets = nullptr;  ///< Where each row of a starts; if null, `a_stride` apart.
  Index a_stride = 0;
  std::span<const Segment> segments;  ///< Together they are the summed axis.

  /// Panels of MatrixOps::panel_width columns. Half precision is slow beyond a few rows. With a type of
  /// i16, each element of a and b is two of those, which are neighbours along the summed axis.
  const void* b = nullptr;
  DType b_type = DType::f32;
  Index b_stride = 0;
  Index panel_stride = 0;
  const void* next_b = nullptr;  ///< Panels like these, to bring into the cache meanwhile.

  float* c = nullptr;
  Index c_stride = 0;
  const float* bias = nullptr;
  const float* addend = nullptr;  ///< It may be c.
  Index addend_stride = 0;
  bool relu = false;
  const Quads* quads = nullptr;  ///< For a b of i8, in place of the bias, addend and relu.
};

struct MatrixOps {
  Index lanes;
  Index panel_width;
  Index tile_rows;  ///< How many rows share one pass over a panel.
  void (*multiply)(const Product& product);
  /// Column j of c reads a at j past each segment's offset. Segments have length 1 and b is fp32.
  void (*depthwise)(const Product& product);
  /// Just a b, for one segment and a b that is [columns, depth], `b_stride` apart. Nothing is rounded up.
  void (*dot)(const Product& product);
};

/// Channel counts are whole vectors.
struct WinogradOps {
  static constexpr int kPatchSide = 6;

  /// From [9, count] to [36, count].
  void (*weights)(const float* taps, float* points, Index count);
  void (*input)(const float* const* pixels, Index channels, float* points, Index point_stride);
  /// Writes `height` lines of `result.rows` pixels, `pitch` pixels apart, as a product's c is written.
  void (*output)(const float* points, Index point_stride, Index height, Index pitch, const Product& result);
};

enum class InstructionSet : std::uint8_t { baseline, avx2, avx512 };

InstructionSet best_instruction_set();
/// Whether the processor has dot products of bf16 with fp32 sums.
bool multiplies_bf16();
/// Whether it has dot products of bytes that cannot saturate.
bool multiplies_bytes();
std::string_view to_string(InstructionSet set);

const VectorOps& vector_ops(InstructionSet set);
const MatrixOps& matrix_ops(InstructionSet set);
const WinogradOps& winograd_ops(InstructionSet set);

}  // namespace gk::cpu
