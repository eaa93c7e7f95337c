// A convolution whose taps are moved by offsets from data: samples are gathered, then multiplied as matrices.
#include "ops/builders/convolution.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/sampling.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::ops {
namespace {

/// The position along a spatial axis of each tap of each window, as [taps, windows].
Value regular_positions(Builder& b, const Window& window, const Dims& counts, std::int64_t axis) {
  const Dims grid = joined(window.sizes, counts);
  Value tap = b.mul(positions(b, grid, axis), b.integer(window.dilations[axis]));
  Value start = b.mul(positions(b, grid, window.rank() + axis), b.integer(window.strides[axis]));
  Value position = b.sub(b.add(tap, start), b.size_value(window.before[axis]));
  return b.reshape(b.broadcast(position, grid), {product(window.sizes), product(counts)});
}

}  // namespace

Value deformable_convolution(Builder& b, Value x, Value weights, Value bias, const Window& window,
                             std::int64_t groups, const Deformation& deformation) {
  window.check(x);
  Dims counts;
  for (std::int64_t axis = 0; axis < window.rank(); ++axis)
    counts.push_back(window.count(axis, x->dim(2 + axis)));
  const Expr n = x->dim(0);
  const Expr taps = product(window.sizes);
  const Expr windows = product(counts);
  const Expr sets = deformation.groups;

  Value offsets = b.reshape(widen(b, deformation.offsets), {n, sets, taps, window.rank(), windows});
  Values coordinates;
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    Value regular = b.convert(regular_positions(b, window, counts, axis), offsets->dtype());
    coordinates.push_back(b.add(select_index(b, offsets, 3, axis), regular));
  }
  Value images = b.reshape(x, joined({n * sets, floor_div(x->dim(1), sets)}, spatial_dims(x)));
  Value samples = sample(b, images, b.reshape(b.iota(n * sets), {n, sets, 1, 1}), coordinates, {});
  if (deformation.mask != nullptr)
    samples = b.mul(samples, b.reshape(deformation.mask, {n, sets, taps, windows, 1}));

  const Expr depth = weights->dim(1) * taps;
  Value columns = b.reshape(move_axis(b, b.convert(samples, x->dtype()), 4, 2), {n, groups, depth, windows});
  Value result = b.matmul(b.reshape(weights, {groups, floor_div(weights->dim(0), groups), depth}), columns);
  result = b.reshape(result, joined({n, weights->dim(0)}, counts));
  return scale_and_shift(b, result, nullptr, along_axis(b, bias, 1, result->rank()));
}

}  // namespace gk::ops
