#include "ops/builders/resize.h"

#include <cmath>

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"

namespace gk::ops {
namespace {

using Filter = ResizeOptions::Filter;
using Coordinates = ResizeOptions::Coordinates;
using Rounding = ResizeOptions::Rounding;

Value real_size(Builder& b, Expr size) { return b.convert(b.size_value(size), DType::f32); }

/// The k for which the axis grows k times and its scale is exactly k; 0 if there is none.
std::int64_t whole_factor(Value x, const ResizedAxis& axis) {
  const Expr size = x->dim(axis.axis);
  const std::optional<Expr> ratio = size == axis.size ? 1
                                    : size == 0       ? std::nullopt
                                                      : exact_div(axis.size, size);
  const std::int64_t factor = ratio ? ratio->constant().value_or(0) : 0;
  return axis.scale == nullptr || known_scalar(axis.scale) == static_cast<double>(factor) ? factor : 0;
}

/// Whether enlarging by a whole factor just repeats each element.
bool repeats_elements(const ResizeOptions& options) {
  if (options.filter != Filter::nearest) return false;
  switch (options.coordinates) {
    case Coordinates::half_pixel:
    case Coordinates::half_pixel_symmetric:
    case Coordinates::pytorch_half_pixel: return options.rounding <= Rounding::round_prefer_ceil;
    case Coordinates::asymmetric:
    case Coordinates::tf_half_pixel_for_nn:
      return options.rounding == Rounding::floor || options.rounding == Rounding::by_direction;
    default: return false;
  }
}

bool is_unchanged(Value x, const ResizedAxis& axis, const ResizeOptions& options) {
  const bool is_whole_region = axis.region_start == nullptr ||
                               (known_scalar(axis.region_start) == 0 && known_scalar(axis.region_end) == 1);
  return whole_factor(x, axis) == 1 &&
         (is_whole_region || options.coordinates != Coordinates::tf_crop_and_resize);
}

/// Resamples one axis.
class Sampler {
 public:
  Sampler(Builder& b, Value x, const ResizedAxis& axis, const ResizeOptions& options)
      : b_(b),
        x_(x),
        axis_(axis),
        options_(options),
        size_(x->dim(axis.axis)),
        scale_(axis.scale != nullptr ? axis.scale : divide(real_size(b, axis.size), real_size(b, size_))) {}

  Value result() {
    Value source = coordinates();
    Value sampled = nullptr;
    if (options_.filter == Filter::nearest) {
      sampled = read(rounded(source));
    } else if (options_.filter == Filter::linear && !options_.antialias) {
      sampled = interpolate(source);
    } else {
      sampled = filtered(source);
    }
    if (options_.coordinates != Coordinates::tf_crop_and_resize) return sampled;
    return b_.select(spread(is_inside(source)), sampled,
                     b_.scalar(sampled->dtype(), options_.extrapolation_value));
  }

 private:
  Value with(Fn fn, Value x, double constant) { return map_scalar(b_, fn, x, constant); }
  Value spread(Value vector) { return along_axis(b_, vector, axis_.axis, x_->rank()); }
  Value last() { return real_size(b_, size_ - 1); }

  /// The nearest element hangs on the last bit of a quotient. Dividing in fp64 rounds it right on every
  /// target.
  Value divide(Value x, Value y) {
    if (options_.filter != Filter::nearest) return b_.div(x, y);
    return b_.convert(b_.div(b_.convert(x, DType::f64), b_.convert(y, DType::f64)), DType::f32);
  }

  Value is_inside(Value position) {
    return b_.map(Fn::bit_and,
                  {logical_not(b_, is_negative(b_, position)), b_.map(Fn::less_equal, {position, last()})});
  }

  /// Where in the input each element of the result lies.
  Value coordinates() {
    Value index = b_.convert(b_.iota(axis_.size), DType::f32);
    Value intervals = real_size(b_, max(axis_.size - 1, 1));
    Value is_single = with(Fn::equal, b_.size_value(axis_.size), 1);
    const auto center = [&] { return divide(with(Fn::add, index, 0.5), scale_); };
    switch (options_.coordinates) {
      case Coordinates::half_pixel: return with(Fn::sub, center(), 0.5);
      case Coordinates::half_pixel_symmetric: {
        Value uncovered = b_.sub(real_size(b_, size_), divide(real_size(b_, axis_.size), scale_));
        return with(Fn::sub, b_.add(center(), scaled(b_, uncovered, 0.5)), 0.5);
      }
      case Coordinates::pytorch_half_pixel: return b_.select(is_single, index, with(Fn::sub, center(), 0.5));
      case Coordinates::align_corners: return divide(b_.mul(index, last()), intervals);
      case Coordinates::asymmetric: return divide(index, scale_);
      case Coordinates::tf_half_pixel_for_nn: return center();
      case Coordinates::tf_crop_and_resize: break;
    }
    if (axis_.region_start == nullptr) fail(ErrorKind::invalid_model, "tf_crop_and_resize needs a region");
    Value span = b_.mul(b_.sub(axis_.region_end, axis_.region_start), last());
    Value offset = b_.select(is_single, scaled(b_, span, 0.5), divide(b_.mul(index, span), intervals));
    return b_.add(b_.mul(axis_.region_start, last()), offset);
  }

  Value rounded(Value source) {
    const auto up = [&](Value x) { return b_.map(Fn::ceil, {x}); };
    const auto down = [&](Value x) { return b_.map(Fn::floor, {x}); };
    switch (options_.rounding) {
      case Rounding::round_prefer_floor: return up(with(Fn::sub, source, 0.5));
      case Rounding::round_prefer_ceil: return down(with(Fn::add, source, 0.5));
      case Rounding::floor: return down(source);
      case Rounding::ceil: return up(source);
      case Rounding::by_direction: break;
    }
    return b_.select(with(Fn::less, scale_, 1), up(source), down(source));
  }

  /// The elements at whole positions, or at the nearest edge.
  Value read(Value positions) {
    Value indices = clip(b_, b_.convert(positions, DType::i64), b_.integer(0), b_.size_value(size_ - 1));
    if (provably_le(size_, INT32_MAX)) indices = b_.convert(indices, DType::i32);
    return b_.gather(x_, indices, axis_.axis);
  }

  Value interpolate(Value source) {
    Value base = b_.map(Fn::floor, {source});
    Value weight = b_.sub(source, base);
    Value rest = b_.sub(b_.scalar_like(weight, 1), weight);
    return b_.add(b_.mul(read(base), spread(rest)), b_.mul(read(with(Fn::add, base, 1)), spread(weight)));
  }

  Value kernel(Value distance) {
    if (options_.filter == Filter::linear)
      return b_.map(Fn::relu, {b_.sub(b_.scalar_like(distance, 1), distance)});
    const double a = options_.cubic_coefficient;
    const auto cubic = [&](double third, double second, double first, double constant) {
      Value value = with(Fn::add, scaled(b_, distance, third), second);
      value = with(Fn::add, b_.mul(value, distance), first);
      return with(Fn::add, b_.mul(value, distance), constant);
    };
    Value outer =
        b_.select(with(Fn::less, distance, 2), cubic(a, -5 * a, 8 * a, -4 * a), b_.scalar_like(distance, 0));
    return b_.select(with(Fn::less_equal, distance, 1), cubic(a + 2, -a - 3, 0, 1), outer);
  }

  /// A weighted sum over an axis of taps. Antialiasing stretches the kernel when shrinking.
  Value filtered(Value source) {
    const double support = options_.filter == Filter::linear ? 1 : 2;
    Value squeeze = options_.antialias ? with(Fn::min, scale_, 1) : b_.scalar(DType::f32, 1);
    Value radius = b_.map(Fn::ceil, {b_.div(b_.scalar(DType::f32, support), squeeze)});
    const Expr reach = axis_.size == 0 ? 1 : read_sizes(b_, b_.convert(radius, DType::i64))[0];

    source = b_.unsqueeze(source, 1);
    Value offsets = b_.convert(b_.sub(b_.iota(2 * reach), b_.size_value(reach - 1)), DType::f32);
    Value taps = b_.add(b_.map(Fn::floor, {source}), offsets);
    Value weights = kernel(b_.mul(b_.map(Fn::abs, {b_.sub(taps, source)}), squeeze));
    if (options_.exclude_outside) weights = b_.select(is_inside(taps), weights, b_.scalar_like(weights, 0));
    if (options_.exclude_outside || options_.antialias)
      weights = b_.div(weights, b_.reduce(Fn::add, weights, {1}));

    // Written out, a short sum fuses as a linear filter's does, and is stored in the type of the image.
    if (reach == 1 || reach == 2) {
      const auto term = [&](std::int64_t tap) {
        const auto column = [&](Value table) { return b_.squeeze(b_.slice(table, 1, tap, 1), 1); };
        return b_.mul(read(column(taps)), spread(column(weights)));
      };
      Value sum = term(0);
      for (std::int64_t tap = 1; tap < 2 * reach.value(); ++tap) sum = b_.add(sum, term(tap));
      return sum;
    }
    weights = b_.reshape(weights, joined(weights->dims(), Dims(x_->rank() - axis_.axis - 1, 1)));
    return b_.squeeze(b_.reduce(Fn::add, b_.mul(read(taps), weights), {axis_.axis + 1}), axis_.axis + 1);
  }

  Builder& b_;
  Value x_;
  const ResizedAxis& axis_;
  const ResizeOptions& options_;
  Expr size_;
  Value scale_;
};

}  // namespace

Expr scaled_size(Builder& b, Expr size, Value scale) {
  if (const std::optional<double> known = known_scalar(scale)) {
    if (!(*known > 0)) fail(ErrorKind::invalid_model, "a scale must be positive, but is {}", *known);
    // For such scales the product is exact in fp32, so integer arithmetic gives the same.
    constexpr std::int64_t denominator = 256;
    const double numerator = *known * denominator;
    if (numerator == std::floor(numerator) && numerator < 0x1p31) {
      return floor_div(size * static_cast<std::int64_t>(numerator), denominator);
    }
  }
  return read_sizes(b, b.convert(b.mul(real_size(b, size), scale), DType::i64))[0];
}

Value resize(Builder& b, Value x, const std::vector<ResizedAxis>& axes, const ResizeOptions& options) {
  const DType type = x->dtype();
  const bool needs_reals = options.filter != Filter::nearest && !is_float(type);
  if (needs_reals) x = b.convert(x, size_of(type) < 4 ? DType::f32 : DType::f64);
  Dims repeats(x->rank(), 1);
  // Inner axes go first: they gather single elements, which costs least while the tensor is small.
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (is_unchanged(x, *axis, options)) continue;
    if (const std::int64_t factor = whole_factor(x, *axis); factor > 0 && repeats_elements(options)) {
      repeats[axis->axis] = factor;
    } else {
      x = Sampler(b, x, *axis, options).result();
    }
  }
  x = repeat_elements(b, x, repeats);
  return b.convert(needs_reals ? b.map(Fn::round, {x}) : x, type);
}

}  // namespace gk::ops
