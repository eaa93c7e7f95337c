#include "ops/builders/linear.h"

#include "base/error.h"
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

// Gaussian elimination with partial pivoting. Each step leaves the block below and right of its pivot.
Value determinant(Builder& b, Value x) {
  constexpr std::int64_t max_size = 1024;
  const Dims batch = dim_range(x->dims(), 0, x->rank() - 2);
  b.require_equal(x->dim(-1), x->dim(-2), "the sides of a square matrix");
  const std::int64_t size = x->dim(-1).constant().value_or(max_size + 1);
  if (size > max_size) {
    fail(ErrorKind::unsupported,
         "a determinant needs matrices of a fixed size up to {}, but they are {}. Pin that dimension",
         max_size, x->dims());
  }
  Value block = b.reshape(widen(b, x), {product(batch), size, size});
  Value result = b.full({product(batch), 1, 1}, block->dtype(), 1);
  for (std::int64_t n = size; n > 0; --n) {
    Value best = arg_extreme(b, Fn::max, b.map(Fn::abs, {b.slice(block, 2, 0, 1)}), 1);
    Value row = positions(b, block->dims(), 1);
    Value source = b.select(b.map(Fn::equal, {row, best}), b.integer(0), row);
    source = b.select(map_scalar(b, Fn::equal, row, 0), best, source);
    block = gather_elements(b, block, b.broadcast(source, block->dims()), 1);

    Value top = b.slice(block, 1, 0, 1);
    Value pivot = b.slice(top, 2, 0, 1);
    result = b.mul(result, b.select(map_scalar(b, Fn::equal, best, 0), pivot, b.map(Fn::neg, {pivot})));
    Value rest = b.slice(block, 1, 1, n - 1);
    Value divisor = b.select(map_scalar(b, Fn::equal, pivot, 0), b.scalar_like(pivot, 1), pivot);
    Value factors = b.div(b.slice(rest, 2, 0, 1), divisor);
    block = b.sub(b.slice(rest, 2, 1, n - 1), b.mul(factors, b.slice(top, 2, 1, n - 1)));
  }
  return b.convert(b.reshape(result, batch), x->dtype());
}

}  // namespace gk::ops
