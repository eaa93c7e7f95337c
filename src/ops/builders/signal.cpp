#include "ops/builders/signal.h"

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"

namespace gk::ops {
namespace {

/// A longer transform is split into two shorter ones where its length allows.
constexpr std::int64_t max_direct_length = 1024;
constexpr std::int64_t max_precise_length = 32;

Value real(Builder& b, Expr size) { return b.convert(b.size_value(size), DType::f64); }

/// cos(2 pi turns / period), for integers.
Value cosine(Builder& b, Value turns, Expr period) {
  return b.map(Fn::cos,
               {b.div(scaled(b, b.convert(turns, DType::f64), 2 * std::numbers::pi), real(b, period))});
}

/// [rows, parts, columns, 2]: for each row j and column k, the real matrix that multiplies a number by
/// exp(sign * 2 pi i j k / length). Every entry is a cosine, a whole number of quarter turns further on.
Value rotations(Builder& b, Value x, Expr rows, Expr columns, Expr length, std::int64_t sign) {
  const auto along = [&](Expr size, std::int64_t axis) { return along_axis(b, b.iota(size), axis, 4); };
  Value turns = b.mul(b.mul(along(rows, 0), along(columns, 2)), b.integer(4 * sign));
  Value quarters = b.mul(b.sub(along(x->dim(-1), 1), along(2, 3)), b.size_value(length));
  Value table = b.convert(cosine(b, b.iota(4 * length), 4 * length), x->dtype());
  return b.gather(table, b.map(Fn::rem, {b.add(turns, quarters), b.size_value(4 * length)}), 0);
}

/// The largest factor up to the square root of a long, constant length; else 1.
std::int64_t split_factor(Expr length) {
  if (!length.is_constant() || length.value() <= max_direct_length) return 1;
  auto factor = static_cast<std::int64_t>(std::sqrt(static_cast<double>(length.value())));
  while (length.value() % factor != 0) --factor;
  return factor;
}

/// The first `bins` of the unscaled transform of x[signals, samples, parts], which zeros extend to `length`.
Value transform(Builder& b, Value x, Expr length, Expr bins, std::int64_t sign) {
  const Expr signals = x->dim(0);
  const Expr parts = x->dim(2);
  const std::int64_t first = split_factor(length);
  if (first == 1) {
    Value matrix = flatten(b, rotations(b, x, x->dim(1), bins, length, sign), 2);
    return b.reshape(b.matmul(flatten(b, x, 1), matrix), {signals, bins, 2});
  }
  // Cooley and Tukey's step: transform the columns of a first-by-second matrix, rotate, transform the rows.
  const std::int64_t second = length.value() / first;
  x = b.reshape(b.pad(x, {0, 0, 0}, {0, length - x->dim(1), 0}), {signals, first, second, parts});
  x = transform(b, b.reshape(b.swap_axes(x, 1, 2), {signals * second, first, parts}), first, first, sign);
  Value twiddles = b.swap_axes(rotations(b, x, second, first, length, sign), 1, 2);
  x = b.reduce(Fn::add, b.mul(b.reshape(x, {signals, second, first, 2, 1}), twiddles), {3});
  x = transform(b, b.reshape(b.swap_axes(x, 1, 2), {signals * first, second, 2}), second, second, sign);
  x = b.swap_axes(b.reshape(x, {signals, first, second, 2}), 1, 2);
  return b.slice(b.reshape(x, {signals, length, 2}), 1, 0, bins);
}

/// Doubles the bins that also stand for their mirror images: all but 0 and length / 2.
Value with_mirror_images(Builder& b, Value spectrum, Expr length) {
  Value bins = b.unsqueeze(b.iota(spectrum->dim(1)), 1);
  Value is_paired = b.convert(b.map(Fn::rem, {b.add(bins, bins), b.size_value(length)}), DType::boolean);
  return b.select(is_paired, scaled(b, spectrum, 2), spectrum);
}

}  // namespace

Value dft(Builder& b, Value x, Expr length, bool inverse, bool one_sided) {
  b.require_at_most(1, length, "the length of a Fourier transform");
  b.require_at_most(length, Range().high, "the length of a Fourier transform");
  b.require_at_most(x->dim(-1), 2, "the number of parts of a complex number");
  const Dims lead = dim_range(x->dims(), 0, x->rank() - 2);
  const Expr half = floor_div(length, 2) + 1;
  // Bins that should cancel to 0 only do so in fp64. That is cheap for a short transform, and needed for one
  // of unknown length, whose sums may be very long.
  const bool is_precise = length.constant().value_or(0) <= max_precise_length;
  Value y =
      b.reshape(is_precise ? b.convert(x, DType::f64) : widen(b, x), {product(lead), x->dim(-2), x->dim(-1)});
  y = b.slice(y, 1, 0, min(y->dim(1), inverse && one_sided ? half : length));
  if (inverse) {
    y = transform(b, one_sided ? with_mirror_images(b, y, length) : y, length, length, 1);
    y = b.div(b.slice(y, 2, 0, one_sided ? 1 : 2), b.convert(b.size_value(length), y->dtype()));
  } else {
    y = transform(b, y, length, one_sided ? half : length, -1);
  }
  return b.convert(b.reshape(y, joined(lead, {y->dim(1), y->dim(2)})), x->dtype());
}

Value stft(Builder& b, Value x, Expr step, Expr length, Value window, bool one_sided) {
  b.require_at_most(1, step, "the step between frames");
  b.require_at_most(length, x->dim(1), "the length of a frame");
  Value starts = b.mul(b.iota(floor_div(x->dim(1) - length, step) + 1), b.size_value(step));
  Value frames = widen(b, b.gather(x, b.add(b.unsqueeze(starts, 1), b.iota(length)), 1));
  if (window != nullptr) frames = b.mul(frames, b.reshape(window, {length, 1}));
  return b.convert(dft(b, frames, length, false, one_sided), x->dtype());
}

Value cosine_window(Builder& b, Expr size, Expr period, const std::vector<double>& coefficients) {
  Value window = b.full({size}, DType::f64, coefficients[0]);
  for (std::int64_t k = 1; k < std::ssize(coefficients); ++k) {
    window = b.add(window, scaled(b, cosine(b, b.mul(b.iota(size), b.integer(k)), period), coefficients[k]));
  }
  return window;
}

Value mel_weights(Builder& b, Expr bands, Expr dft_length, Value sample_rate, Value lower_edge,
                  Value upper_edge) {
  // Mels are proportional to log(1 + hertz / 700), and only their even spacing matters.
  constexpr double knee = 700;
  const auto warp = [&](Value hertz) {
    return log1p(b, map_scalar(b, Fn::div, b.convert(hertz, DType::f64), knee));
  };
  Value lowest_mel = warp(lower_edge);
  Value step = b.div(b.sub(warp(upper_edge), lowest_mel), real(b, bands + 2));
  Value mels = b.add(b.mul(b.convert(b.iota(bands + 2), DType::f64), step), lowest_mel);
  Value hertz = scaled(b, expm1(b, mels), knee);
  Value corners =
      b.map(Fn::floor, {b.div(b.mul(hertz, real(b, dft_length + 1)), b.convert(sample_rate, DType::f64))});

  Value bins = b.unsqueeze(b.convert(b.iota(floor_div(dft_length, 2) + 1), DType::f64), 1);
  Value peak = b.slice(corners, 0, 1, bands);
  Value foot =
      b.select(b.map(Fn::less, {bins, peak}), b.slice(corners, 0, 0, bands), b.slice(corners, 0, 2, bands));
  const auto from_peak = [&](Value bin) { return b.map(Fn::abs, {b.sub(bin, peak)}); };
  Value width = map_scalar(b, Fn::max, from_peak(foot), 1);
  return b.map(Fn::relu, {b.div(b.sub(width, from_peak(bins)), width)});
}

}  // namespace gk::ops
