// Convolutions and pooling.
#include "import/onnx/operators/families.h"
#include "import/onnx/operators/fused_activation.h"
#include "import/onnx/operators/window.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::onnx {
namespace {

enum class AutoPad : std::uint8_t { given, valid, same_upper, same_lower };

AutoPad auto_pad(const Node& node) {
  if (node.text("auto_pad", "").empty()) return AutoPad::given;
  return static_cast<AutoPad>(node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}));
}

/// With the pads as they are given, whatever auto_pad says.
ops::Window explicit_window(const Node& node, const Dims& sizes) {
  ops::Window window(sizes);
  const auto listed = [&](std::string_view name, const Ints& fallback) {
    const Ints values = node.ints(name, {});
    return values.empty() ? fallback : values;
  };
  window.strides = listed("strides", window.strides);
  window.dilations = listed("dilations", window.dilations);
  const Dims pads = to_dims(listed("pads", Ints(2 * sizes.size())));
  if (pads.size() != 2 * sizes.size())
    invalid("it has {} pads, but needs two for each of {} axes", pads.size(), sizes.size());
  if (auto_pad(node) == AutoPad::given) {
    window.before = ops::dim_range(pads, 0, window.rank());
    window.after = ops::dim_range(pads, window.rank(), 2 * window.rank());
  }
  return window;
}

Value convolve(Node& node, Value x, Value weights) {
  const ops::Window window = read_window(node, x, ops::spatial_dims(weights));
  return ops::convolution(node.builder(), x, weights, node.optional_input(2), window,
                          node.integer("group", 1));
}

Value conv(Node& node) { return convolve(node, node.input(0), node.input(1)); }

Value nhwc_conv(Node& node) {
  Builder& b = node.builder();
  Value x = ops::move_axis(b, node.input(0), -1, 1);
  return ops::move_axis(b, convolve(node, x, ops::move_axis(b, node.input(1), -1, 1)), 1, -1);
}

Value fused_conv(Node& node) {
  Builder& b = node.builder();
  Value x = ops::scale_and_shift(b, conv(node), nullptr, node.optional_input(3));
  return fused_activation(node, x, node.reals("activation_params"));
}

Value conv_transpose(Node& node) {
  Value x = node.input(0);
  Value weights = node.input(1);
  ops::Window window = explicit_window(node, ops::spatial_dims(weights));
  window.check(x);
  const Ints extra = node.ints("output_padding", Ints(window.rank()));
  const Ints wanted = node.ints("output_shape", {});
  if (std::ssize(extra) != window.rank() || (!wanted.empty() && std::ssize(wanted) < window.rank())) {
    invalid("its output_padding and output_shape need an entry for each of {} axes", window.rank());
  }
  const AutoPad mode = auto_pad(node);
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    window.after[axis] = window.after[axis] - extra[axis];
    if (wanted.empty() && mode < AutoPad::same_upper) continue;
    const Expr stretched = x->dim(2 + axis) * window.strides[axis];
    const Expr full = stretched - window.strides[axis] + window.extent(axis);
    // The output shape may list the batch and the channels too.
    const Expr size = wanted.empty() ? stretched : Expr(wanted[wanted.size() - window.rank() + axis]);
    const Expr total = max(full + extra[axis] - size, 0);
    window.before[axis] = floor_div(mode == AutoPad::same_upper ? total : total + 1, 2);
    window.after[axis] = full - size - window.before[axis];
  }
  return ops::transposed_convolution(node.builder(), x, weights, node.optional_input(2), window,
                                     node.integer("group", 1));
}

Value deform_conv(Node& node) {
  Value x = node.input(0);
  Value weights = node.input(1);
  return ops::deformable_convolution(
      node.builder(), x, weights, node.optional_input(3), read_window(node, x, ops::spatial_dims(weights)),
      node.integer("group", 1), {node.input(2), node.optional_input(4), node.integer("offset_group", 1)});
}

void causal_conv_with_state(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0, 3);
  Value weights = node.input(1, 3);
  ops::Window window({weights->dim(2)});
  window.dilations[0] = node.integer("dilation", 1);
  const Expr history = window.extent(0) - 1;
  Value all = node.has_input(3) ? b.concat({node.input(3), x}, 2) : b.pad(x, {0, 0, history}, Dims(3));
  b.require_equal(all->dim(2) - x->dim(2), history,
                  "the length of the past state and the reach of the window");

  // Depthwise by hand, so that the number of channels may be symbolic and the length 0.
  Value products = b.mul(ops::patches(b, ops::widen(b, all), window), weights);
  Value result = b.squeeze(b.reduce(Fn::add, products, {3}), 3);
  result = ops::scale_and_shift(b, result, nullptr, ops::along_axis(b, node.optional_input(2), 1, 3));
  if (node.choice("activation", {"none", "silu", "swish"}) != 0) result = b.map(Fn::silu, {result});
  node.set_outputs(Values{b.convert(result, x->dtype()), b.slice(all, 2, x->dim(2), history)});
}

/// Which of `size` pixels each of the `bins` of each region covers along one axis: bool [regions, bins,
/// size].
Value region_bins(Builder& b, Value first, Value last, std::int64_t bins, Expr size) {
  Value length = ops::map_scalar(b, Fn::max, ops::map_scalar(b, Fn::add, b.sub(last, first), 1), 1);
  Value step = ops::map_scalar(b, Fn::div, length, static_cast<double>(bins));
  Value bin = b.convert(ops::along_axis(b, b.iota(bins), 1, 3), DType::f32);
  Value pixel = b.sub(b.convert(b.iota(size), DType::f32), first);
  Value start = b.map(Fn::floor, {b.mul(bin, step)});
  Value end = b.map(Fn::ceil, {b.mul(ops::map_scalar(b, Fn::add, bin, 1), step)});
  return b.map(Fn::bit_and, {b.map(Fn::less_equal, {start, pixel}), b.map(Fn::less, {pixel, end})});
}

Value max_roi_pool(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0, 4);
  Value regions = b.convert(node.input(1, 2), DType::f32);
  const Ints& bins = node.ints("pooled_shape");
  if (bins.size() != 2) invalid("its pooled_shape must have 2 entries, but has {}", bins.size());
  Value scaled = ops::scaled(b, b.unsqueeze(regions, 1), node.real("spatial_scale", 1));
  // Halves round away from 0.
  Value corners = b.mul(b.map(Fn::sign, {scaled}),
                        b.map(Fn::floor, {ops::map_scalar(b, Fn::add, b.map(Fn::abs, {scaled}), 0.5)}));
  Value nothing = ops::lowest(b, x->dtype());
  Value result = b.gather(x, b.convert(ops::select_index(b, regions, 1, 0), DType::i64), 0);
  // Each turn pools the last axis, columns first, and moves it in front of the other.
  for (const std::int64_t axis : {1, 0}) {
    Value inside = region_bins(b, b.slice(corners, 2, 2 - axis, 1), b.slice(corners, 2, 4 - axis, 1),
                               bins[axis], result->dim(3));
    Value candidates = b.select(ops::unsqueeze(b, inside, {1, 3}), b.unsqueeze(result, 2), nothing);
    result = b.squeeze(b.reduce(Fn::max, candidates, {4}), 4);
  }
  return b.select(b.map(Fn::equal, {result, nothing}), b.scalar(x->dtype(), 0), result);
}

ops::Window pool_window(const Node& node) {
  return read_window(node, node.input(0), to_dims(node.ints("kernel_shape")));
}

/// For each element of `x`, its position when the spatial axes are counted in column-major order.
Value column_major_positions(Builder& b, Value x) {
  Ints permutation{0, 1};
  Dims flipped = ops::dim_range(x->dims(), 0, 2);
  for (std::int64_t axis = x->rank() - 1; axis >= 2; --axis) {
    permutation.push_back(axis);
    flipped.push_back(x->dim(axis));
  }
  return b.transpose(b.reshape(b.iota(x->elements()), flipped), permutation);
}

void max_pool(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const ops::Window window = pool_window(node);
  node.set_output(0, ops::max_pool(b, x, window));
  if (!node.wants_output(1)) return;
  Value positions = ops::max_pool_positions(b, x, window);
  if (node.flag("storage_order"))
    positions = b.gather(ops::ravel(b, column_major_positions(b, x)), positions, 0);
  node.set_output(1, positions);
}

Value average_pool(Node& node) {
  return ops::average_pool(node.builder(), node.input(0), pool_window(node), node.flag("count_include_pad"));
}

Value lp_pool(Node& node) {
  const double p = node.opset() < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
  return ops::lp_pool(node.builder(), node.input(0), pool_window(node), p);
}

Value max_unpool(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const ops::Window window = pool_window(node);
  Dims dims = x->dims();
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    dims[2 + axis] = (dims[2 + axis] - 1) * window.strides[axis] + window.extent(axis) - window.before[axis] -
                     window.after[axis];
  }
  if (node.has_input(2)) dims = node.sizes_input(2);
  return ops::scatter_flat(b, b.full(dims, x->dtype(), 0), node.input(1), x);
}

Value col2im(Node& node) {
  Builder& b = node.builder();
  Value columns = node.input(0, 3);
  const Dims image = node.sizes_input(1);
  const ops::Window window = explicit_window(node, node.sizes_input(2));
  const Dims planes{columns->dim(0), floor_div(columns->dim(1), product(window.sizes))};
  window.check(b.full(ops::joined(planes, image), columns->dtype(), 0));
  Dims dims = planes;
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) dims.push_back(window.count(axis, image[axis]));
  Value by_tap = b.reshape(columns, ops::joined(planes, {product(window.sizes), columns->dim(2)}));
  return ops::sum_patches(b, b.reshape(b.swap_axes(by_tap, 2, 3), ops::joined(dims, window.sizes)), window,
                          image);
}

}  // namespace

ops::Window read_window(const Node& node, Value x, const Dims& sizes) {
  ops::Window window = explicit_window(node, sizes);
  window.check(x);
  const AutoPad mode = auto_pad(node);
  if (mode >= AutoPad::same_upper) {
    window.pad_to_same(x, mode == AutoPad::same_upper);
  } else {
    window.round_up = node.flag("ceil_mode");
  }
  return window;
}

void add_convolutions(Registry& registry) {
  registry.add(standard_domain, {
                                    {"AveragePool", average_pool},
                                    {"CausalConvWithState", causal_conv_with_state},
                                    {"Col2Im", col2im},
                                    {"Conv", conv},
                                    {"ConvTranspose", conv_transpose},
                                    {"DeformConv", deform_conv},
                                    {"LpPool", lp_pool},
                                    {"MaxPool", max_pool},
                                    {"MaxRoiPool", max_roi_pool},
                                    {"MaxUnpool", max_unpool},
                                });
  registry.add(microsoft_domain, {{"FusedConv", fused_conv}, {"NhwcConv", nhwc_conv}});
}

}  // namespace gk::onnx
