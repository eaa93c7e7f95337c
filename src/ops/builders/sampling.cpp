#include "ops/builders/sampling.h"

#include "base/error.h"
#include "ops/builders/convolution.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::ops {
namespace {

using Filter = Sampler::Filter;
using Outside = Sampler::Outside;

/// A pixel, by its position along some axes, and its share of a sample.
struct Tap {
  Value index;
  Value weight;
};
using Taps = std::vector<Tap>;

Value complement(Builder& b, Value x) { return b.sub(b.scalar_like(x, 1), x); }

/// The shares of the pixels around a coordinate that is `fraction` past a pixel.
Values filter_weights(Builder& b, Value fraction, Filter filter) {
  if (filter == Filter::nearest) return {b.scalar_like(fraction, 1)};
  Value rest = complement(b, fraction);
  if (filter == Filter::linear) return {rest, fraction};
  // Keys' kernel, factored: `t` is the distance to the nearer pixel on one side, and `u` is 1 - t.
  constexpr double a = -0.75;
  const auto outer = [&](Value t, Value u) { return b.mul(scaled(b, t, a), b.mul(u, u)); };
  const auto inner = [&](Value t) {
    return map_scalar(b, Fn::add, b.mul(map_scalar(b, Fn::sub, scaled(b, t, a + 2), a + 3), b.mul(t, t)), 1);
  };
  return {outer(fraction, rest), inner(fraction), inner(rest), outer(rest, fraction)};
}

Value reflect(Builder& b, Value index, Expr size, bool align_corners) {
  // Mirroring at an edge repeats the outer pixel; mirroring at its centre does not.
  const std::int64_t repeat = align_corners ? 0 : 1;
  const Expr period = max(2 * (size - 1 + repeat), 1);
  Value phase = floor_mod(b, index, b.size_value(period));
  return b.map(Fn::min, {phase, b.sub(b.size_value(period - repeat), phase)});
}

Taps taps_at(Builder& b, Value coordinate, Expr size, const Sampler& sampler) {
  constexpr double far = 0x1p40;
  coordinate = clip(b, coordinate, -far, far);
  Value whole = b.map(sampler.filter == Filter::nearest ? Fn::round : Fn::floor, {coordinate});
  std::int64_t offset = sampler.filter == Filter::cubic ? -1 : 0;
  Taps taps;
  for (Value weight : filter_weights(b, b.sub(coordinate, whole), sampler.filter)) {
    Value index = b.add(b.convert(whole, DType::i64), b.integer(offset++));
    Value inside = sampler.outside == Outside::reflection
                       ? reflect(b, index, size, sampler.align_corners)
                       : clip(b, index, b.integer(0), b.size_value(size - 1));
    if (sampler.outside == Outside::zeros) {
      weight = b.select(b.map(Fn::equal, {index, inside}), weight, b.scalar_like(weight, 0));
    }
    taps.push_back({inside, weight});
  }
  return taps;
}

/// Merges the weighted pixels of every combination of one tap on each axis.
Value blend(Builder& b, Fn merge, Value x, Value image, const std::vector<Taps>& axes) {
  Taps corners{{b.convert(image, DType::i64), nullptr}};
  for (std::int64_t axis = 0; axis < std::ssize(axes); ++axis) {
    Taps refined;
    for (const Tap& corner : corners) {
      Value start = b.mul(corner.index, b.size_value(x->dim(2 + axis)));
      for (const Tap& tap : axes[axis]) {
        refined.push_back(
            {b.add(start, tap.index), axis == 0 ? tap.weight : b.mul(corner.weight, tap.weight)});
      }
    }
    corners = refined;
  }
  Value pixels = flatten(b, move_axis(b, x, 1, -1), x->rank() - 1);
  Value result = nullptr;
  for (const Tap& corner : corners) {
    Value values = b.convert(b.gather(pixels, corner.index, 0), corner.weight->dtype());
    Value term = b.mul(values, b.unsqueeze(corner.weight, -1));
    result = result == nullptr ? term : b.map(merge, {result, term});
  }
  return result;
}

Value real_size(Builder& b, Expr size, Value like) { return b.convert(b.size_value(size), like->dtype()); }

/// Where a region's bins are sampled along one axis.
struct BinSamples {
  Value count;  ///< [regions, 1, 1, 1, 1]
  Taps taps;    ///< Over [regions, rows, columns, row samples, column samples].
};

BinSamples sample_bins(Builder& b, Value corners, std::int64_t axis, Expr size, const RoiOptions& options) {
  const auto side = [&](std::int64_t index) {
    return b.reshape(b.slice(corners, 1, index, 1), {corners->dim(0), 1, 1, 1, 1});
  };
  const auto steps = [&](Expr count, std::int64_t along) {
    return b.convert(along_axis(b, b.iota(count), along, 5), corners->dtype());
  };
  const std::int64_t bins = axis == 0 ? options.height : options.width;
  Value start = side(1 - axis);
  Value extent = b.sub(side(3 - axis), start);
  if (!options.half_pixel) extent = map_scalar(b, Fn::max, extent, 1);
  Value bin = b.div(extent, real_size(b, bins, extent));

  Expr most = options.samples;
  Value count = b.broadcast(real_size(b, most, bin), bin->dims());
  if (options.samples <= 0) {
    count = b.map(Fn::relu, {b.map(Fn::ceil, {bin})});
    most = read_sizes(b, b.convert(map_scalar(b, Fn::max, b.reduce(Fn::max, count, {0}), 1), DType::i64))[0];
  }
  // Samples past a region's own count repeat its last, which cannot change a maximum.
  Value number = steps(most, 3 + axis);
  Value divisor = map_scalar(b, Fn::max, count, 1);
  Value centre = map_scalar(b, Fn::sub, b.map(Fn::min, {map_scalar(b, Fn::add, number, 1), divisor}), 0.5);
  Value at = b.add(b.add(start, b.mul(steps(bins, 1 + axis), bin)), b.div(b.mul(centre, bin), divisor));
  Value counts = b.map(Fn::less, {options.maximum ? b.scalar_like(count, 0) : number, count});
  counts =
      b.map(Fn::bit_and,
            {counts, b.map(Fn::equal, {at, clip(b, at, b.scalar_like(at, -1), real_size(b, size, at))})});
  Value inside = clip(b, at, b.scalar_like(at, 0), real_size(b, size - 1, at));
  Taps taps = taps_at(b, inside, size, {.outside = Outside::border});
  for (Tap& tap : taps) tap.weight = b.select(counts, tap.weight, b.scalar_like(at, 0));
  return {divisor, taps};
}

}  // namespace

Value sample(Builder& b, Value x, Value image, const Values& coordinates, const Sampler& sampler) {
  constexpr std::int64_t max_axes = 4;
  if (x->rank() < 3 || x->rank() - 2 > max_axes) {
    fail(ErrorKind::unsupported, "a sampled image needs 1 to {} spatial axes, but has shape {}", max_axes,
         x->dims());
  }
  std::vector<Taps> axes;
  for (Value coordinate : coordinates) {
    axes.push_back(taps_at(b, widen(b, coordinate), x->dim(2 + std::ssize(axes)), sampler));
  }
  return blend(b, Fn::add, x, image, axes);
}

Value grid_sample(Builder& b, Value x, Value grid, const Sampler& sampler) {
  const Dims space = spatial_dims(x);
  b.require_equal(grid->dim(0), x->dim(0), "the batch sizes of the image and the grid");
  b.require_equal(grid->dim(-1), std::ssize(space),
                  "the grid's last dimension and the number of spatial axes");
  Values coordinates;
  for (const Expr size : space) {
    Value unit = widen(b, select_index(b, grid, -1, std::ssize(space) - 1 - std::ssize(coordinates)));
    Value twice =
        b.mul(map_scalar(b, Fn::add, unit, 1), real_size(b, sampler.align_corners ? size - 1 : size, unit));
    coordinates.push_back(scaled(b, sampler.align_corners ? twice : map_scalar(b, Fn::sub, twice, 1), 0.5));
  }
  Value image = positions(b, dim_range(grid->dims(), 0, grid->rank() - 1), 0);
  return b.convert(move_axis(b, sample(b, x, image, coordinates, sampler), -1, 1), x->dtype());
}

Value affine_grid(Builder& b, Value theta, const Dims& space, bool align_corners) {
  const std::int64_t rank = std::ssize(space);
  b.require_equal(theta->dim(1), rank, "the rows of theta and the number of spatial axes");
  b.require_equal(theta->dim(2), rank + 1, "the columns of theta and one more than its rows");
  const auto column = [&](std::int64_t index) {
    return b.reshape(widen(b, b.slice(theta, 2, index, 1)),
                     joined(joined({theta->dim(0)}, Dims(rank, 1)), {rank}));
  };
  Value grid = column(rank);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    const Expr span = align_corners ? max(space[axis] - 1, 1) : space[axis];
    Value doubled =
        b.add(b.mul(b.iota(space[axis]), b.integer(2)), b.size_value((align_corners ? 0 : 1) - span));
    Value unit = b.div(b.convert(doubled, grid->dtype()), real_size(b, span, grid));
    grid = b.add(grid, b.mul(column(rank - 1 - axis), along_axis(b, unit, 1 + axis, rank + 2)));
  }
  return b.convert(grid, theta->dtype());
}

Value roi_align(Builder& b, Value x, Value regions, Value images, const RoiOptions& options) {
  b.require_equal(images->dim(0), regions->dim(0), "the numbers of regions and of batch indices");
  Value corners = scaled(b, widen(b, regions), options.scale);
  if (options.half_pixel) corners = map_scalar(b, Fn::sub, corners, 0.5);
  const BinSamples rows = sample_bins(b, corners, 0, x->dim(2), options);
  const BinSamples columns = sample_bins(b, corners, 1, x->dim(3), options);
  const Fn merge = options.maximum ? Fn::max : Fn::add;
  Value image = b.reshape(images, rows.count->dims());
  Value pooled = b.reduce(merge, blend(b, merge, x, image, {rows.taps, columns.taps}), {3, 4});
  if (!options.maximum) pooled = b.div(pooled, b.unsqueeze(b.mul(rows.count, columns.count), -1));
  return b.convert(move_axis(b, squeeze(b, pooled, {3, 4}), -1, 1), x->dtype());
}

}  // namespace gk::ops
