#include "ops/builders/convolution.h"

#include <algorithm>

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/reduction.h"
#include "ops/builders/shape.h"

namespace gk::ops {
namespace {

Value convolve(Builder& b, Op op, Value x, Value weights, Value bias, const Window& window,
               std::int64_t groups) {
  window.check(x);
  Value result = b.make(op, {x, weights},
                        {{"strides", window.strides},
                         {"dilations", window.dilations},
                         {"before", window.before},
                         {"after", window.after},
                         {"groups", groups}});
  if (bias == nullptr) return result;
  b.require_equal(bias->elements(), result->dim(1),
                  "the length of the bias and the number of output channels");
  return map_onto(b, Fn::add, result, along_axis(b, bias, 1, result->rank()));
}

/// The axes of `patches` that run within a window.
Ints window_axes(const Window& window) { return axis_range(2 + window.rank(), 2 + (2 * window.rank())); }

/// Drops the reduced window axes.
Value per_window(Builder& b, Value reduced, const Window& window) {
  return b.reshape(reduced, dim_range(reduced->dims(), 0, 2 + window.rank()));
}

Value reduce_windows(Builder& b, Fn fn, Value patches, const Window& window) {
  return per_window(b, b.reduce(fn, patches, window_axes(window)), window);
}

/// How many taps of each window along an axis count towards its average; null if all do.
Value counted_taps(Builder& b, Value x, const Window& window, std::int64_t axis, bool count_padding) {
  const Expr size = x->dim(2 + axis);
  const Expr count = window.count(axis, size);
  // In the padded axis.
  const Expr first = count_padding ? 0 : window.before[axis];
  const Expr end = window.before[axis] + size + (count_padding ? window.after[axis] : 0);
  if (first == 0 && provably_le((count - 1) * window.strides[axis] + window.extent(axis), end))
    return nullptr;

  Value starts = b.mul(b.iota(count), b.integer(window.strides[axis]));
  const auto taps_before = [&](Expr bound) {
    const std::int64_t dilation = window.dilations[axis];
    Value taps = b.div(b.sub(b.size_value(bound + dilation - 1), starts), b.integer(dilation));
    return clip(b, taps, b.integer(0), b.size_value(window.sizes[axis]));
  };
  return along_axis(b, b.sub(taps_before(end), taps_before(first)), 2 + axis, x->rank());
}

}  // namespace

Window::Window(Dims sizes)
    : sizes(std::move(sizes)), strides(rank(), 1), dilations(rank(), 1), before(rank()), after(rank()) {}

void Window::check(Value x) const {
  const auto check_length = [&](std::size_t length, const char* what) {
    if (length > 0 && static_cast<std::int64_t>(length) == x->rank() - 2) return;
    fail(ErrorKind::invalid_model,
         "{} {} are given for an input of shape {}, which needs one for each axis after the second", length,
         what, x->dims());
  };
  check_length(sizes.size(), "window sizes");
  check_length(strides.size(), "strides");
  check_length(dilations.size(), "dilations");
  check_length(before.size(), "leading pads");
  check_length(after.size(), "trailing pads");
  for (std::int64_t axis = 0; axis < rank(); ++axis) {
    if (strides[axis] < 1 || dilations[axis] < 1 || provably_lt(sizes[axis], 1)) {
      fail(ErrorKind::invalid_model,
           "the window sizes {}, strides {{{}}} and dilations {{{}}} must all be positive", sizes,
           join(strides), join(dilations));
    }
  }
}

Expr Window::count(std::int64_t axis, Expr size) const {
  const Expr room = size + before[axis] + after[axis] - extent(axis);
  const std::int64_t stride = strides[axis];
  if (!round_up || stride == 1) return floor_div(room, stride) + 1;
  const Expr rounded = ceil_div(room, stride) + 1;
  if (provably_le(after[axis] + stride, extent(axis))) return rounded;
  return max(min(rounded, ceil_div(size + before[axis], stride)), rounded - 1);
}

void Window::pad_to_same(Value x, bool extra_at_end) {
  check(x);
  for (std::int64_t axis = 0; axis < rank(); ++axis) {
    const Expr total = max(extent(axis) - 1 - mod(x->dim(2 + axis) - 1, strides[axis]), 0);
    before[axis] = floor_div(extra_at_end ? total : total + 1, 2);
    after[axis] = total - before[axis];
  }
}

Dims spatial_dims(Value x) { return dim_range(x->dims(), 2, x->rank()); }

Ints spatial_axes(Value x) { return axis_range(2, 2 + std::ssize(spatial_dims(x))); }

Value convolution(Builder& b, Value x, Value weights, Value bias, const Window& window, std::int64_t groups) {
  return convolve(b, Op::conv, x, weights, bias, window, groups);
}

Value transposed_convolution(Builder& b, Value x, Value weights, Value bias, const Window& window,
                             std::int64_t groups) {
  return convolve(b, Op::conv_transpose, x, weights, bias, window, groups);
}

Value patches(Builder& b, Value x, const Window& window, Value fill) {
  window.check(x);
  Dims counts;
  Dims after{0, 0};
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    const Expr size = x->dim(2 + axis);
    const Expr count = window.count(axis, size);
    b.require_at_most(0, count, "0 and the number of windows that fit the input");
    counts.push_back(count);
    // The overhang is under one stride. Where that is enough, a constant amount keeps the shapes simple.
    const Expr needed = (count - 1) * window.strides[axis] + window.extent(axis) - size - window.before[axis];
    const Expr enough = window.after[axis] + (window.round_up ? window.strides[axis] - 1 : 0);
    after.push_back(needed.is_constant() ? max(needed, 0) : enough);
  }
  return b.make(Op::window, {b.pad(x, joined({0, 0}, window.before), after, fill)},
                {{"sizes", window.sizes},
                 {"strides", window.strides},
                 {"dilations", window.dilations},
                 {"counts", counts}});
}

Value sum_patches(Builder& b, Value patches, const Window& window, const Dims& image) {
  Dims padded = joined(dim_range(patches->dims(), 0, 2), image);
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    padded[2 + axis] = image[axis] + window.before[axis] + window.after[axis];
  }
  Window unpadded = window;
  unpadded.before = unpadded.after = Dims(window.rank());
  Value targets = ops::patches(b, b.reshape(b.iota(product(padded)), padded), unpadded);
  Value sums =
      scatter_flat(b, b.full(padded, compute_type(patches->dtype()), 0), targets, widen(b, patches), Fn::add);
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    sums = b.slice(sums, 2 + axis, window.before[axis], image[axis]);
  }
  return b.convert(sums, patches->dtype());
}

Value max_pool(Builder& b, Value x, const Window& window) {
  return reduce_windows(b, Fn::max, patches(b, x, window, lowest(b, x->dtype())), window);
}

Value max_pool_positions(Builder& b, Value x, const Window& window) {
  Value values = patches(b, x, window, lowest(b, x->dtype()));
  Value nowhere = b.size_value(x->elements());
  Value places = patches(b, b.reshape(b.iota(x->elements()), x->dims()), window, nowhere);
  Value is_best = b.map(Fn::equal, {values, b.reduce(Fn::max, values, window_axes(window))});
  if (is_float(x->dtype())) is_best = b.map(Fn::bit_or, {is_best, b.map(Fn::is_nan, {values})});
  return reduce_windows(b, Fn::min, b.select(is_best, places, nowhere), window);
}

Value average_pool(Builder& b, Value x, const Window& window, bool count_padding) {
  Value sums = reduce_windows(b, Fn::add, patches(b, widen(b, x), window), window);
  Value divisor = b.integer(1);
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    Value taps = counted_taps(b, x, window, axis, count_padding);
    divisor = b.mul(divisor, taps != nullptr ? taps : b.size_value(window.sizes[axis]));
  }
  // A window that lies wholly in the padding averages to 0.
  divisor = map_scalar(b, Fn::max, divisor, 1);
  return b.convert(b.div(sums, b.convert(divisor, sums->dtype())), x->dtype());
}

Value lp_pool(Builder& b, Value x, const Window& window, double p) {
  Value norms = lp_norm(b, patches(b, x, window), window_axes(window), p);
  return b.convert(per_window(b, norms, window), x->dtype());
}

}  // namespace gk::ops
