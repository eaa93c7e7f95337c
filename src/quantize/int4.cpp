#include "quantize/int4.h"

#include "ops/builders/elementwise.h"
#include "ops/builders/quantization.h"
#include "ops/narrow.h"

namespace gk::quantize {
namespace {

/// For each group of weights [groups, rows, columns].
struct Grid {
  Value scale;
  Value zero;

  Value codes(Builder& b, Value weights) const {
    return ops::clip(b, b.add(b.map(Fn::round, {b.div(weights, scale)}), zero), 0, 15);
  }
  Value squared_error(Builder& b, Value weights) const {
    const Value error = b.sub(b.mul(b.sub(codes(b, weights), zero), scale), weights);
    return b.reduce(Fn::add, b.mul(error, error), {1});
  }
};

/// The grid that covers a share of the range, with a scale that `type` holds exactly.
Grid cover(Builder& b, Value low, Value high, double share, DType type) {
  const Value step = ops::map_scalar(b, Fn::mul, b.sub(high, low), share / 15);
  const double least = type == DType::f16 ? 0x1p-24 : 1e-30;
  const Value scale = b.convert(b.convert(ops::map_scalar(b, Fn::max, step, least), type), DType::f32);
  const Value zero = b.map(Fn::round, {b.div(ops::map_scalar(b, Fn::mul, low, -share), scale)});
  return {scale, ops::clip(b, zero, 0, 15)};
}

/// Clipping the extremes a little often rounds the other weights so much better that it pays.
Grid best_grid(Builder& b, Value weights, DType type) {
  const Value low = ops::map_scalar(b, Fn::min, b.reduce(Fn::min, weights, {1}), 0);
  const Value high = ops::map_scalar(b, Fn::max, b.reduce(Fn::max, weights, {1}), 0);
  Grid best = cover(b, low, high, 1, type);
  Value least = best.squared_error(b, weights);
  for (const double share : {0.95, 0.9}) {
    const Grid grid = cover(b, low, high, share, type);
    const Value error = grid.squared_error(b, weights);
    const Value is_better = b.map(Fn::less, {error, least});
    best = {b.select(is_better, grid.scale, best.scale), b.select(is_better, grid.zero, best.zero)};
    least = b.map(Fn::min, {error, least});
  }
  return best;
}

}  // namespace

std::int64_t int4_group(Value product, std::int64_t most) {
  const std::int64_t depth = product->inputs[1]->dim(0).value();
  std::int64_t group = most;
  while (depth % group != 0) group /= 2;
  return group >= ops::min_int4_group ? group : 0;
}

Value int4_product(Builder& b, Value product, std::int64_t most) {
  const Value x = product->inputs[0];
  const std::int64_t group = int4_group(product, most);
  const std::int64_t depth = product->inputs[1]->dim(0).value();
  const Expr width = product->inputs[1]->dim(1);
  const Value weights = b.reshape(b.convert(product->inputs[1], DType::f32), {depth / group, group, width});
  const Grid grid = best_grid(b, weights, x->dtype());

  const Value codes = ops::pack_int4_rows(b, b.reshape(grid.codes(b, weights), {depth, width}));
  return ops::int4_matmul(b, x, {codes, b.squeeze(grid.scale, 1), b.squeeze(grid.zero, 1)}, product->dtype());
}

}  // namespace gk::quantize
