#include "ops/builders/linear.h"

#include "ops/builders/control_flow.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/reduction.h"
#include "ops/builders/shape.h"

namespace gk::ops {
namespace {

/// Integers are scaled as reals, so that a factor such as 0.5 means something.
Value scaled_real(Builder& b, Value x, double factor) {
  return factor == 1 || is_float(x->dtype()) ? scaled(b, x, factor)
                                             : scaled(b, b.convert(x, DType::f64), factor);
}

/// A step of Gaussian elimination with partial pivoting. The state is the signed product of the pivots so
/// far, [batch, 1, 1], and the matrices.
Values eliminate(Builder& b, Value column, const Values& state, const Values& /*captured*/) {
  Value matrices = state[1];
  column = b.reshape(column, {1});
  Value row = positions(b, matrices->dims(), 1);
  Value magnitudes = b.map(Fn::abs, {b.gather(matrices, column, 2)});
  Value best = arg_extreme(
      b, Fn::max, b.select(b.map(Fn::less, {row, column}), b.scalar_like(matrices, -1), magnitudes), 1);
  Value source =
      b.select(b.map(Fn::equal, {row, column}), best, b.select(b.map(Fn::equal, {row, best}), column, row));
  matrices = gather_elements(b, matrices, b.broadcast(source, matrices->dims()), 1);

  Value pivot_row = b.gather(matrices, column, 1);
  Value pivot = b.gather(pivot_row, column, 2);
  Value is_changed = b.map(
      Fn::bit_and, {b.map(Fn::less, {column, row}), logical_not(b, map_scalar(b, Fn::equal, pivot, 0))});
  Value reduced = b.sub(matrices, b.mul(b.div(b.gather(matrices, column, 2), pivot), pivot_row));
  return {b.mul(state[0], b.select(b.map(Fn::equal, {best, column}), pivot, b.map(Fn::neg, {pivot}))),
          b.select(is_changed, reduced, matrices)};
}

}  // namespace

Value gemm(Builder& b, Value a, Value w, Value c, const GemmOptions& options) {
  const auto oriented = [&](Value x, bool transposed) {
    return transposed && x->rank() > 1 ? b.swap_axes(x, -1, -2) : x;
  };
  Value result = b.matmul(oriented(a, options.transpose_a), oriented(w, options.transpose_b));
  const DType type = result->dtype();
  result = scaled_real(b, result, options.alpha);
  if (c != nullptr && options.beta != 0) {
    c = scaled_real(b, c, options.beta);
    const bool is_mixed = is_float(result->dtype()) != is_float(c->dtype());
    result = is_mixed ? map_onto(b, Fn::add, b.convert(result, DType::f64), b.convert(c, DType::f64))
                      : map_onto(b, Fn::add, result, c);
  }
  return b.convert(result, type);
}

Value determinant(Builder& b, Value x) {
  const Dims batch = dim_range(x->dims(), 0, x->rank() - 2);
  const Expr size = x->dim(-1);
  b.require_equal(size, x->dim(-2), "the sides of a square matrix");
  Value matrices = b.reshape(widen(b, x), {product(batch), size, size});
  Values state{b.full({product(batch), 1, 1}, matrices->dtype(), 1), matrices};
  // A loop waits for the host in each step, which small matrices need not pay for.
  constexpr std::int64_t largest_unrolled = 16;
  if (size.is_constant() && size.value() <= largest_unrolled) {
    for (std::int64_t column = 0; column < size.value(); ++column)
      state = eliminate(b, b.integer(column), state, {});
  } else {
    state = repeat(b, size, state, {}, eliminate);
  }
  return b.convert(b.reshape(state[0], batch), x->dtype());
}

}  // namespace gk::ops
