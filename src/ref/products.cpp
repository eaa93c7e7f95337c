// Matrix products, and convolutions as products with the matrix of their windows.
#include <algorithm>
#include <array>

#include "ref/elements.h"
#include "ref/operators.h"

namespace gk::ref {
namespace {

constexpr std::int64_t panel_width = 64;

template <class Number>
using PanelRow = std::array<Number, panel_width>;
/// Some columns of the right-hand matrix.
template <class Number>
using Panel = std::vector<PanelRow<Number>>;

double multiply_add(double a, double b, double sum) { return sum + a * b; }
std::int64_t multiply_add(std::int64_t a, std::int64_t b, std::int64_t sum) {
  return static_cast<std::int64_t>(sum + static_cast<std::uint64_t>(a) * b);  // Unsigned, so that it wraps.
}

template <class Number>
PanelRow<Number> multiply_row(const Number* row, const Panel<Number>& panel) {
  PanelRow<Number> sums{};
  for (std::size_t k = 0; k < panel.size(); ++k) {
    for (std::int64_t j = 0; j < panel_width; ++j) sums[j] = multiply_add(row[k], panel[k][j], sums[j]);
  }
  return sums;
}

struct ProductSizes {
  std::int64_t batch, m, k, n;
};

/// result[i] = left[i modulo their number] * right[i], where `fill(i, first, count, panel)` gives columns of
/// right[i].
template <class Number, class Fill>
void multiply(const Tensor& left, const ProductSizes& sizes, Tensor& result, const Fill& fill) {
  const std::vector<Number> rows = load<Number>(left, 0, left.size());
  const std::int64_t panels = (sizes.n + panel_width - 1) / panel_width;
  const std::int64_t cost = sizes.m * sizes.k * panel_width;
  for_ranges(sizes.batch * panels, cost, [&](std::int64_t first, std::int64_t last) {
    Panel<Number> panel(sizes.k);
    for (std::int64_t task = first; task < last; ++task) {
      const std::int64_t item = task / panels;
      const std::int64_t column = task % panels * panel_width;
      const std::int64_t count = std::min(panel_width, sizes.n - column);
      fill(item, column, count, panel);
      const Number* matrix = rows.data() + (rows.empty() ? 0 : item * sizes.m * sizes.k % left.size());
      for (std::int64_t i = 0; i < sizes.m; ++i) {
        const PanelRow<Number> sums = multiply_row(matrix + i * sizes.k, panel);
        store(result, (item * sizes.m + i) * sizes.n + column, count, sums.data());
      }
    }
  });
}

/// The weights that the operands of a product with 4-bit weights stand for.
Tensor int4_weights(const Call& call) {
  const std::int64_t group = call.attributes().integer("int4_group");
  const std::int64_t width = call.inputs[1].shape()[1];
  Tensor weights(DType::f32, {2 * call.inputs[1].shape()[0], width});
  for (std::int64_t k = 0; k < weights.shape()[0]; ++k) {
    const auto codes = load<std::int64_t>(call.inputs[1], k / 2 * width, width);
    const auto zeros = call.inputs.size() > 3 ? load<double>(call.inputs[3], k / group * width, width)
                                              : std::vector<double>(width, 8);
    std::vector<double> row = load<double>(call.inputs[2], k / group * width, width);
    for (std::int64_t j = 0; j < width; ++j)
      row[j] *= static_cast<double>(k % 2 == 0 ? codes[j] % 16 : codes[j] / 16) - zeros[j];
    store(weights, k * width, width, row.data());
  }
  return weights;
}

template <class Number>
void matmul_as(const Call& call, Tensor& result) {
  const Ints& shape = call.inputs[0].shape();
  const Tensor b = call.attributes().has("int4_group") ? int4_weights(call) : call.inputs[1];
  const std::size_t batch_rank = b.shape().size() - 2;
  const ProductSizes sizes{span_size(shape, 0, batch_rank), span_size(shape, batch_rank, shape.size() - 1),
                           shape.back(), b.shape().back()};
  multiply<Number>(call.inputs[0], sizes, result,
                   [&](std::int64_t item, std::int64_t first, std::int64_t count, Panel<Number>& panel) {
                     for (std::int64_t k = 0; k < sizes.k; ++k) {
                       load(b, (item * sizes.k + k) * sizes.n + first, count, panel[k].data());
                     }
                   });
}

/// Which element of an input channel each tap of the filter contributes to each element of an output channel.
class Taps {
 public:
  Taps(const Call& call, const Ints& result_shape)
      : transposed_(call.instruction.is(ir::Op::conv_transpose)),
        input_(space(call.inputs[0].shape())),
        window_(space(call.inputs[1].shape())),
        output_(space(result_shape)),
        strides_(call.attributes().ints("strides")),
        dilations_(call.attributes().ints("dilations")),
        before_(call.sizes(call.attributes().dims("before"))) {}

  /// For `count` outputs from `first`; -1 where there is none.
  Ints sources(std::int64_t tap, std::int64_t first, std::int64_t count) const {
    const Ints offset = position_of(tap, window_);
    Ints position = position_of(first, output_);
    Ints result(count);
    for (std::int64_t& index : result) {
      index = source(position, offset);
      advance(position, output_);
    }
    return result;
  }

 private:
  static Ints space(const Ints& shape) { return {shape.begin() + 2, shape.end()}; }

  std::int64_t source(const Ints& position, const Ints& offset) const {
    std::int64_t index = 0;
    for (std::size_t axis = 0; axis < input_.size(); ++axis) {
      const std::int64_t shift = offset[axis] * dilations_[axis] - before_[axis];
      if (transposed_ && (position[axis] - shift) % strides_[axis] != 0) return -1;
      const std::int64_t at =
          transposed_ ? (position[axis] - shift) / strides_[axis] : position[axis] * strides_[axis] + shift;
      if (at < 0 || at >= input_[axis]) return -1;
      index = index * input_[axis] + at;
    }
    return index;
  }

  bool transposed_;
  Ints input_, window_, output_, strides_, dilations_, before_;
};

template <class Number>
void convolve_as(const Call& call, Tensor& result) {
  const Ints& shape = call.inputs[0].shape();
  const std::int64_t groups = call.attributes().integer("groups");
  const std::int64_t channels = shape[1] / groups;
  const std::int64_t filters = result.shape()[1] / groups;
  const std::int64_t plane = span_size(shape, 2, shape.size());
  Tensor weights = call.inputs[1];
  const std::int64_t tap_count = span_size(weights.shape(), 2, shape.size());
  if (call.instruction.is(ir::Op::conv_transpose)) {
    weights = permuted(weights.reshaped({groups, channels, filters, tap_count}), {0, 2, 1, 3});
  }
  const std::vector<Number> x = load<Number>(call.inputs[0], 0, call.inputs[0].size());
  const Taps taps(call, result.shape());
  const auto fill = [&](std::int64_t item, std::int64_t first, std::int64_t count, Panel<Number>& panel) {
    for (std::int64_t tap = 0; tap < tap_count; ++tap) {
      const Ints sources = taps.sources(tap, first, count);
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const Number* image = x.data() + (item * channels + channel) * plane;
        PanelRow<Number>& row = panel[channel * tap_count + tap];
        for (std::int64_t j = 0; j < count; ++j) row[j] = sources[j] < 0 ? 0 : image[sources[j]];
      }
    }
  };
  const std::int64_t outputs = span_size(result.shape(), 2, shape.size());
  multiply<Number>(weights, {shape[0] * groups, filters, channels * tap_count, outputs}, result, fill);
}

}  // namespace

Tensor matmul(const Call& call) {
  Tensor result = call.allocate();
  (is_float(result.type()) ? matmul_as<double> : matmul_as<std::int64_t>)(call, result);
  return result;
}

Tensor convolution(const Call& call) {
  Tensor result = call.allocate();
  (is_float(result.type()) ? convolve_as<double> : convolve_as<std::int64_t>)(call, result);
  return result;
}

}  // namespace gk::ref
