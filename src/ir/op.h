// The operators of the IR. Their shape rules are in ops/table.cpp and their meaning is in src/ref.
#pragma once

#include <cstdint>
#include <string_view>

namespace gk::ir {

/// Each comment gives `[attributes](operands)`. Axes are never negative, and nothing broadcasts implicitly.
///
/// Float operands of one instruction may differ in type: arithmetic is done in fp32 (fp64 if an operand is)
/// and the result's type says only how it is stored. Every operator that yields floats takes an optional
/// `type` attribute for that; without it the result has the type of its first float operand. A kernel may
/// skip the rounding of a value that it does not store. Only `convert` always rounds.
enum class Op : std::uint8_t {
  param,      ///< [name]
  constant,   ///< Holds Instruction::literal.
  iota,       ///< [size] 0, 1, ... as int64.
  dim_value,  ///< [values, shape, type] A small integer tensor of expressions.
  random,     ///< [dims, type, normal, seed?] Uniform in [0, 1) or standard normal, anew in each run.

  map,      ///< [fn](x...) Elementwise, over operands of the same dimensions.
  convert,  ///< [type](x) As store_double and store_int in base/dtype.h.
  bitcast,  ///< [type](x) Between types of one size.

  reshape,    ///< [dims](x)
  transpose,  ///< [permutation](x) Result axis i is axis permutation[i] of x.
  broadcast,  ///< [dims](x) Keeps the rank. Each size of x is 1 or the result's, perhaps only known at run
              ///< time.
  slice,      ///< [axes, starts, ends, steps?](x) In bounds, with ends = starts + size * steps exactly.
  pad,        ///< [before, after](x, scalar) With a constant, by amounts of 0 or more on every axis.
  concat,     ///< [axis](x...)
  /// [sizes, strides, dilations, counts](x) Sliding windows over the last n axes, in bounds. The result is
  /// [lead..., counts..., sizes...], and reads x at count * stride + offset * dilation.
  window,

  /// [axis](x, indices) Replaces the axis by the dimensions of the indices. Negative indices count from the
  /// end; one out of range touches no foreign memory and fails the run.
  gather,
  /// [combine?](x[n, rest...], indices[m], updates[m, rest...]) Overwrites rows, or merges them with the Fn
  /// `combine` (add, mul, min, max). Indices are as in gather.
  scatter,

  reduce,  ///< [fn, axes](x) With add, mul, min or max. Reduced axes stay, with size 1.
  scan,    ///< [fn, axis](x) The inclusive running reduction.
  topk,  ///< [axis, k, largest](x) The int64 positions of the first k in sorted order; ties keep their order.

  // Both also have narrow forms, with 8-bit operands or 4-bit weights: see ops/narrow.h.
  matmul,  ///< (a[batch..., m, k], b[batch..., k, n] or b[k, n]) Integers accumulate in their own type.
  conv,    ///< [strides, dilations, before, after, groups](x[n, c, space...], w[o, c / groups, window...])

  // These define the symbols in their attribute `defines`, whose values come from data.
  nonzero,  ///< [defines](x[n]) The int64 positions of the elements that are not zero.
  /// [defines](corners[b, n, 4], scores[b, c, n], limit, iou, score) As in ONNX: int64 [kept, 3].
  /// For kernels there is a form that defines nothing, (fp32 corners[r, n, 4], int64 counts[r], int64
  /// limit[1], fp64 iou[1]). It tries the first `counts` boxes of each row in order, and marks those kept:
  /// bool [r, n].
  nms,
  read_size,  ///< [defines](integer scalar) The symbol takes the operand's value; so does the result.
  /// [defines](condition, captured...) Runs modules[0] or modules[1], whose parameters are the captured
  /// values, and gives a tuple.
  branch,
  /// [defines, carried](limit, condition, initial..., captured...) modules[0] maps (iteration, condition,
  /// carried..., captured...) to (condition, carried..., scanned...). Gives (carried..., stacked scanned...).
  loop,
  get,     ///< [index](tuple)
  buffer,  ///< [dims, type] New memory in each run, for a custom operator to write.
  /// [name, dims, type, writes, defines](x...) A user's operator (ref/custom.h), whose operands keep their
  /// types. It may overwrite those listed in `writes`. The symbols in `defines` are sizes of its result.
  custom,
  check,  ///< [message](bool scalar) Fails the run if it is false. Always kept.

  // Composites mean their decomposition (ops/decompose.h).
  softmax,  ///< [axis](x)
  /// [axes, epsilon, center, groups?](x) x / sqrt(mean(x^2) + epsilon) over the axes, after subtracting the
  /// mean if `center`. With `groups`, x is [n, c, space...], the axes are all but 0, and each group of
  /// channels is normalised apart. Scale and bias are ordinary maps.
  norm,
  /// [scale, causal, zero_masked](q[b, h, m, d], k[b, g, n, d], v[b, g, n, e], bias[b, h, m, n]?) gives
  /// softmax(scale * q k^T + bias) v as [b, h, m, e]. Head i reads key head i / (h / g). With `causal`, query
  /// i sees keys up to i + n - m. A row whose scores are all -inf is 0 with `zero_masked`, else NaN.
  attention,  ///< Also [softcap?, behind?, ahead?, bias_period?] and a key bias: see docs/gpu-attention.md.
  /// [strides, dilations, before, after, groups](x[n, c, space...], w[c, o / groups, window...]) `before` and
  /// `after` crop the full result; negative amounts extend it with zeros.
  conv_transpose,
};

/// Elementwise functions. Integer arithmetic wraps and never traps: dividing by 0 gives 0.
enum class Fn : std::uint8_t {
  // One operand.
  neg,
  abs,
  sign,
  floor,
  ceil,
  round,  ///< Halves go to even.
  sqrt,
  rsqrt,
  exp,
  log,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  sigmoid,
  relu,
  silu,
  gelu,
  gelu_tanh,
  is_nan,
  bit_not,  ///< The bit functions are logical on bool.
  // Two operands.
  add,
  sub,
  mul,
  div,  ///< Integers truncate.
  rem,  ///< Has the dividend's sign.
  pow,
  min,  ///< min, max and relu pass NaN on.
  max,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,  ///< Shifting by the width or more shifts every bit out.
  shift_right,
  equal,
  less,
  less_equal,
  // Three operands.
  select,  ///< (condition, if true, if false)
};

std::string_view to_string(Op op);
std::string_view to_string(Fn fn);
inline int arity(Fn fn) { return 1 + static_cast<int>(fn >= Fn::add) + static_cast<int>(fn == Fn::select); }
inline bool is_predicate(Fn fn) { return fn == Fn::is_nan || (fn >= Fn::equal && fn <= Fn::less_equal); }
inline bool is_commutative(Fn fn) {
  return fn == Fn::add || fn == Fn::mul || (fn >= Fn::min && fn <= Fn::bit_xor) || fn == Fn::equal;
}
inline bool is_custom(Op op) { return op == Op::buffer || op == Op::custom; }
inline bool is_composite(Op op) { return op >= Op::softmax; }

/// Whether each element of the result is an element of the one operand, found by index arithmetic alone.
inline bool is_view(Op op) {
  return op == Op::reshape || op == Op::transpose || op == Op::broadcast || op == Op::slice ||
         op == Op::window;
}

}  // namespace gk::ir
