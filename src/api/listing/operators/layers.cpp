// Products, windows, resampling and recurrent layers.
#include <algorithm>

#include "api/listing/operators/window.h"
#include "ops/builders/attention.h"
#include "ops/builders/normalization.h"
#include "ops/builders/quantization.h"
#include "ops/builders/recurrent.h"
#include "ops/builders/resize.h"
#include "ops/builders/sampling.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::api {
namespace {

/// The defaults are for two axes, but serve for any number.
Ints per_axis(const Call& c, const char* name, std::size_t rank) {
  const Ints values = c.ints(name);
  if (std::ranges::count(values, 1) == std::ssize(values)) return Ints(rank, 1);
  expect(values.size() == rank, "{} needs {} entries, but has {}", name, rank, values.size());
  return values;
}

void expect_one_type(const Call& c) {
  expect(c[0]->dtype() == c[1]->dtype(), "the operands must have one type: use convert first");
}

Value dot(Call& c) {
  expect_one_type(c);
  expect(c[0]->rank() >= 2 && c[1]->rank() >= 2, "both operands need two axes or more");
  return c.b.matmul(c[0], c[1]);
}

/// A factor of a quantized product as fp32, times its scale if there is one.
Value factor(Call& c, std::size_t index) {
  return c.count() == 4 ? ops::dequantize(c.b, c[index], {c[index + 2]}) : c.b.convert(c[index], DType::f32);
}

bool gives_integers(const Call& c) {
  expect(c.count() != 3, "it takes two operands, or four with their scales");
  expect(is_float(c[0]->dtype()) || size_of(c[0]->dtype()) == 1, "its integers must have 8 bits");
  return c.count() == 2 && is_integer(c[0]->dtype());
}

Value quant_dot(Call& c) {
  return gives_integers(c) ? ops::integer_matmul(c.b, factor(c, 0), factor(c, 1))
                           : c.b.matmul(factor(c, 0), factor(c, 1));
}

ops::Window filter_window(const Call& c) { return read_window(c, ops::spatial_dims(c[1])); }

Value convolution(Call& c) {
  expect_one_type(c);
  return ops::convolution(c.b, c[0], c[1], nullptr, filter_window(c), c.integer("group"));
}

Value convolution_backwards(Call& c) {
  expect_one_type(c);
  return ops::transposed_convolution(c.b, c[0], c[1], nullptr, filter_window(c), c.integer("group"));
}

Value quant_convolution(Call& c) {
  const ops::Window window = filter_window(c);
  return gives_integers(c)
             ? ops::integer_convolution(c.b, factor(c, 0), factor(c, 1), window, c.integer("group"))
             : ops::convolution(c.b, factor(c, 0), factor(c, 1), nullptr, window, c.integer("group"));
}

Value im2col(Call& c) {
  expect(c[0]->rank() == 4 && c[0]->dim(0) == 1, "it needs one image");
  const Value patches = c.b.transpose(ops::patches(c.b, c[0], filter_window(c)), {0, 2, 3, 1, 4, 5});
  return ops::flatten(c.b, patches, 3);
}

std::size_t pooling_mode(const Call& c) { return c.choice("mode", {"average", "max", "lpnorm"}); }

Value pooling(Call& c) {
  const Dims space = ops::spatial_dims(c[0]);
  const Dims sizes = c.flag("dyn_global") ? space : to_dims(per_axis(c, "lengths", space.size()));
  ops::Window window = read_window(c, sizes, {.dilations = "dilations"});
  window.round_up = c.flag("ceil_mode");
  switch (pooling_mode(c)) {
    case 0: return ops::average_pool(c.b, c[0], window, c.flag("count_include_pad"));
    case 1: return ops::max_pool(c.b, c[0], window);
    default: return ops::lp_pool(c.b, c[0], window, c.real("lp_order"));
  }
}

Value lrn(Call& c) {
  return ops::local_response_norm(c.b, c[0], c.integer("size"), c.real("alpha"), c.real("beta"),
                                  c.real("bias"));
}

/// The sizes or scales are attributes, or else the second operand, whose type tells which.
Value resize(Call& c) {
  using Options = ops::ResizeOptions;
  Builder& b = c.b;
  Value given = c.optional(1);
  if (given == nullptr && c.has("sizes")) given = b.size_values(c.sizes("sizes"));
  if (given == nullptr) {
    std::vector<double> scales;
    for (const Setting& scale : c.setting("scales").as_list()) scales.push_back(scale.as_real());
    given = b.constant(Tensor::of_doubles(DType::f32, {std::ssize(scales)}, scales));
  }
  expect(given->dims() == Dims{c[0]->rank()}, "it needs a scale or a size for each axis");
  const Dims sizes = is_float(given->dtype()) ? Dims() : ops::read_sizes(b, given);
  std::vector<ops::ResizedAxis> axes;
  for (std::int64_t axis = 0; axis < c[0]->rank(); ++axis) {
    const Value scale = sizes.empty() ? b.convert(ops::select_index(b, given, 0, axis), DType::f32) : nullptr;
    axes.push_back({axis, sizes.empty() ? ops::scaled_size(b, c[0]->dim(axis), scale) : sizes[axis], scale});
  }
  const Options options{
      .filter = static_cast<Options::Filter>(c.choice("mode", {"nearest", "linear", "cubic"})),
      .coordinates = static_cast<Options::Coordinates>(c.choice(
          "coordinate_transformation_mode", {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                             "align_corners", "asymmetric", "tf_half_pixel_for_nn"})),
      .rounding = static_cast<Options::Rounding>(
          c.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      .cubic_coefficient = c.real("cubic_coeff_a")};
  return ops::resize(b, c[0], axes, options);
}

Value roialign(Call& c) {
  expect(c[0]->rank() == 4 && c[1]->rank() == 2 && c[2]->rank() == 1,
         "it needs images, regions and their images' numbers");
  return ops::roi_align(
      c.b, c[0], c[1], c[2],
      {.height = c.integer("output_height"),
       .width = c.integer("output_width"),
       .samples = c.integer("sampling_ratio"),
       .scale = c.real("spatial_scale"),
       .half_pixel = c.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0,
       .maximum = pooling_mode(c) == 1});
}

/// Rotates the queries and keys in [batch, heads of q, k and v, length, width]. A prompt starts at position
/// 0, and a single token is at its sequence's length.
Value gqa_rotary_embedding(Call& c) {
  Builder& b = c.b;
  const Value x = c[0];
  expect(x->rank() == 4 && x->dim(2).is_constant(),
         "it needs [batch, heads, length, width] with a fixed length");
  const Value positions =
      x->dim(2) == 1 ? b.reshape(c[1], {x->dim(0), 1}) : b.unsqueeze(b.iota(x->dim(2)), 0);
  const std::int64_t rotated = c.integer("num_heads") + c.integer("kv_num_heads");
  const Values parts = ops::split(b, x, 1, {rotated, x->dim(1) - rotated});
  return b.concat({ops::rotary_embedding(b, parts[0], b.gather(c[2], positions, 0),
                                         b.gather(c[3], positions, 0), c.flag("interleaved")),
                   parts[1]},
                  1);
}

/// Each is a name, or {name, operator: attributes}. A list that is too short for both directions serves each,
/// and its last entry fills the rest.
std::vector<ops::Recurrence::Activation> activations(Call& c, std::size_t count, std::size_t direction) {
  const std::vector<Setting> given = c.setting("actv_func").as_list();
  expect(!given.empty(), "it needs an activation function");
  const std::size_t first = given.size() > count ? direction * count : 0;
  std::vector<ops::Recurrence::Activation> result;
  for (std::size_t i = first; i < first + count; ++i) {
    const Setting& entry = given[std::min(i, given.size() - 1)];
    const Setting* attributes = entry.find("operator");
    const Operation operation =
        Operation::make(entry.kind == Setting::Kind::text ? entry.text : entry.at("name").as_text(),
                        attributes != nullptr ? *attributes : Setting());
    result.emplace_back([operation, &c](Builder& b, Value x) { return apply(b, c.scope, operation, {x}); });
  }
  return result;
}

/// The last states ride along, for rnn_last_hs_output and rnn_last_cell_output.
template <ops::Recurrence::Cell cell>
Results recurrent(Call& c) {
  expect(c[0]->rank() == 3 && c[1]->rank() == 3 && c[2]->rank() == 3,
         "its first three operands need three axes");
  c.b.require_equal(c[2]->dim(2), c.integer("hidden_size"), "the weights' width and hidden_size");
  ops::Recurrence layer{.cell = cell,
                        .input_weights = c[1],
                        .state_weights = c[2],
                        .bias = c.optional(3),
                        .lengths = c.optional(4),
                        .initial_hidden = c.optional(5),
                        .initial_cell = c.optional(6),
                        .peepholes = c.optional(7),
                        .linear_before_reset = c.has("linear_before_reset") && c.flag("linear_before_reset"),
                        .couple_input_and_forget = c.has("input_forget") && c.flag("input_forget")};
  if (c.real("clip") > 0) layer.clip = c.real("clip");
  const std::size_t count = 1 + static_cast<std::size_t>(cell);
  const std::size_t direction = c.choice("direction", {"forward", "reverse", "bidirectional"});
  layer.directions.push_back({direction == 1, activations(c, count, 0)});
  if (direction == 2) layer.directions.push_back({true, activations(c, count, 1)});
  return {ops::recurrent_layer(c.b, c[0], layer)};
}

template <std::size_t index>
Value last_state(Call& c) {
  const Results& layer = c.operands[0];
  expect(!layer.is_tuple && layer.values.size() > index, "its operand must be {}",
         index == 1 ? "an rnn, gru or lstm" : "an lstm");
  return layer.values[index];
}

}  // namespace

ops::Window read_window(const Call& c, const Dims& sizes, const WindowNames& names) {
  const std::int64_t rank = std::ssize(sizes);
  expect(rank > 0 && c[0]->rank() == rank + 2, "it needs a batch, channels and {} more axes",
         std::max<std::int64_t>(rank, 1));
  ops::Window window(sizes);
  window.strides = per_axis(c, names.strides, rank);
  window.dilations = per_axis(c, names.dilations, rank);
  const Dims padding = c.sizes(names.padding);
  const std::int64_t count = std::ssize(padding);
  if (std::ranges::count(padding, Expr(0)) < count) {
    expect(count == rank || count == 2 * rank, "{} needs {} or {} entries, but has {}", names.padding, rank,
           2 * rank, count);
    window.before = ops::dim_range(padding, 0, rank);
    window.after = ops::dim_range(padding, count - rank, count);
  }
  window.check(c[0]);
  const std::size_t mode = c.choice("padding_mode", {"default", "same_lower", "same_upper"});
  if (mode > 0) window.pad_to_same(c[0], mode == 2);
  return window;
}

std::vector<Definition> layer_operators() {
  using Cell = ops::Recurrence::Cell;
  constexpr const char* kConvolution =
      "{padding: [0, 0], stride: [1, 1], dilation: [1, 1], group: 1, padding_mode: 0}";
  return {
      {"convolution", 2, 2, convolution, kConvolution},
      {"convolution_backwards", 2, 2, convolution_backwards, kConvolution},
      {"dot", 2, 2, dot},
      {"gqa_rotary_embedding", 4, 4, gqa_rotary_embedding,
       "{num_heads: 1, kv_num_heads: 1, interleaved: false}"},
      {"gru", 3, 6, recurrent<Cell::gru>,
       "{hidden_size: 1, actv_func: [sigmoid, tanh], direction: 0, clip: 0.0, linear_before_reset: 0}"},
      {"im2col", 2, 2, im2col, "{padding: [0, 0], stride: [1, 1], dilation: [1, 1], padding_mode: 0}"},
      {"lrn", 1, 1, lrn, "{alpha: 0.0001, beta: 0.75, bias: 1.0, size: 1}"},
      {"lstm", 3, 8, recurrent<Cell::lstm>,
       "{hidden_size: 1, actv_func: [sigmoid, tanh, tanh], direction: 0, clip: 0.0, input_forget: 0}"},
      {"pooling", 1, 1, pooling,
       "{mode: 0, padding: [0, 0], padding_mode: 0, stride: [1, 1], lengths: [1, 1], dilations: [1, 1], "
       "ceil_mode: false, count_include_pad: false, lp_order: 2, dyn_global: false}"},
      {"quant_convolution", 2, 4, quant_convolution, kConvolution},
      {"quant_dot", 2, 4, quant_dot},
      {"resize", 1, 2, resize,
       "{scales: [], sizes: [], nearest_mode: floor, mode: nearest, coordinate_transformation_mode: "
       "half_pixel, "
       "cubic_coeff_a: -0.75}"},
      {"rnn", 3, 6, recurrent<Cell::plain>,
       "{hidden_size: 1, actv_func: [tanh, tanh], direction: 0, clip: 0.0}"},
      {"rnn_last_cell_output", 1, 1, last_state<2>},
      {"rnn_last_hs_output", 1, 1, last_state<1>},
      {"roialign", 3, 3, roialign,
       "{coordinate_transformation_mode: half_pixel, mode: 0, output_height: 1, output_width: 1, "
       "sampling_ratio: 0, spatial_scale: 1.0}"},
  };
}

}  // namespace gk::api
