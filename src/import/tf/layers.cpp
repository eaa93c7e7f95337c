// Operators on images. Each node states its own layout, and the builders take the channels on axis 1.
#include "import/tf/node.h"
#include "ops/builders/convolution.h"
#include "ops/builders/normalization.h"
#include "ops/builders/resize.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"

namespace gk::tf {
namespace {

std::int64_t channel_axis(const Node& node) {
  return node.text("data_format", "NHWC").starts_with("NC") ? 1 : -1;
}

Value image_input(Node& node, std::size_t index = 0) {
  return ops::move_axis(node.b, node.input(index), channel_axis(node), 1);
}
Value image_result(Node& node, Value y) { return ops::move_axis(node.b, y, 1, channel_axis(node)); }

/// The spatial part of a list that has `each` entries for every axis of `x`.
Ints spatial(const Node& node, std::string_view name, Value x, std::int64_t each = 1) {
  const Ints list = node.ints(name, Ints(x->rank() * each, 1));
  if (x->rank() < 3 || std::ssize(list) != x->rank() * each) {
    fail(ErrorKind::invalid_model, "its {} {{{}}} do not fit an image of shape {}", name, join(list),
         x->dims());
  }
  const auto first = list.begin() + (channel_axis(node) == 1 ? 2 : 1) * each;
  return {first, first + (x->rank() - 2) * each};
}

ops::Window read_window(const Node& node, Value x, const Dims& sizes) {
  ops::Window window(sizes);
  window.strides = spatial(node, "strides", x);
  window.dilations = spatial(node, "dilations", x);
  window.check(x);
  const std::string_view padding = node.attribute("padding").text;
  if (padding == "SAME") {
    window.pad_to_same(x, true);
  } else if (padding == "EXPLICIT") {
    const Ints pads = spatial(node, "explicit_paddings", x, 2);
    for (std::size_t i = 0; i < pads.size(); ++i)
      (i % 2 == 0 ? window.before : window.after)[i / 2] = pads[i];
  }
  return window;
}

/// [window..., a, b] to [b, a, window...].
Value channels_first(Builder& b, Value filters) {
  return ops::move_axis(b, ops::move_axis(b, filters, -2, 0), -1, 0);
}

Value convolve(Node& node, Value filters) {
  Value x = image_input(node);
  Value weights = channels_first(node.b, filters);
  const ops::Window window = read_window(node, x, ops::spatial_dims(weights));
  const std::int64_t groups =
      weights->dim(1) == 0 ? 1 : floor_div(x->dim(1), weights->dim(1)).constant().value_or(1);
  return image_result(node, ops::convolution(node.b, x, weights, nullptr, window, groups));
}

Value conv(Node& node) { return convolve(node, node.input(1)); }

Value depthwise_conv(Node& node) {
  Value filters = node.input(1, 4);
  return convolve(node, node.b.reshape(filters, {filters->dim(0), filters->dim(1), 1,
                                                 filters->dim(2) * filters->dim(3)}));
}

/// The transpose of a convolution of an image whose shape is input 0.
Value conv_transpose(Node& node) {
  Builder& b = node.b;
  Value x = image_input(node, 2);
  Value weights = channels_first(b, node.input(1, x->rank()));
  Value image =
      ops::move_axis(b, b.full(ops::read_sizes(b, node.input(0)), x->dtype(), 0), channel_axis(node), 1);
  ops::Window window = read_window(node, image, ops::spatial_dims(weights));
  for (std::int64_t axis = 0; axis < window.rank(); ++axis) {
    const Expr full = (x->dim(2 + axis) - 1) * window.strides[axis] + window.extent(axis);
    window.after[axis] = full - window.before[axis] - image->dim(2 + axis);
  }
  return image_result(node, ops::transposed_convolution(b, x, weights, nullptr, window));
}

template <bool maximum>
Value pool(Node& node) {
  Value x = image_input(node);
  const ops::Window window = read_window(node, x, to_dims(spatial(node, "ksize", x)));
  return image_result(
      node, maximum ? ops::max_pool(node.b, x, window) : ops::average_pool(node.b, x, window, false));
}

Value bias_add(Node& node) {
  Value x = node.input(0);
  return node.b.add(x, ops::along_axis(node.b, node.input(1, 1),
                                       ops::normalize_axis(channel_axis(node), x->rank()), x->rank()));
}

Value batch_norm(Node& node) {
  Builder& b = node.b;
  Value x = image_input(node);
  ops::Moments statistics{node.input(3), node.input(4)};
  if (node.integer("is_training", 1) != 0) {
    Ints axes = ops::spatial_axes(x);
    axes.push_back(0);
    const ops::Moments measured = ops::moments(b, x, axes);
    statistics = {ops::ravel(b, measured.mean), ops::ravel(b, measured.variance)};
  }
  return image_result(
      node, ops::batch_norm(b, x, statistics, node.real("epsilon", 1e-4), node.input(1), node.input(2)));
}

template <ops::ResizeOptions::Filter filter>
Value resize(Node& node) {
  using Options = ops::ResizeOptions;
  const bool is_nearest = filter == Options::Filter::nearest;
  Options options{.filter = filter,
                  .coordinates = Options::Coordinates::asymmetric,
                  .rounding = Options::Rounding::floor};
  if (node.flag("align_corners")) {
    options.coordinates = Options::Coordinates::align_corners;
    options.rounding = Options::Rounding::round_prefer_ceil;
  } else if (node.flag("half_pixel_centers")) {
    options.coordinates =
        is_nearest ? Options::Coordinates::tf_half_pixel_for_nn : Options::Coordinates::half_pixel;
  }
  const Dims size = ops::read_sizes(node.b, node.b.reshape(node.input(1), {2}));
  Value x = is_nearest ? node.input(0, 4) : node.b.convert(node.input(0, 4), DType::f32);
  return ops::resize(node.b, x, {{1, size[0]}, {2, size[1]}}, options);
}

template <Value (*rearrange)(Builder&, Value, std::int64_t, ops::BlockOrder)>
Value blocks(Node& node) {
  return image_result(
      node, rearrange(node.b, image_input(node), node.integer("block_size"), ops::BlockOrder::offsets_first));
}

/// The block sizes and the two amounts for each, with which dilated convolutions are wrapped.
struct Blocking {
  Ints sizes;
  Dims before;  ///< For every axis of the operand.
  Dims after;
};

Blocking read_blocking(Node& node) {
  const std::int64_t rank = node.input(0)->rank();
  Blocking blocking{node.constants(1), Dims(rank, 0), Dims(rank, 0)};
  const Dims amounts = ops::read_sizes(node.b, node.input(2));
  if (amounts.size() != 2 * blocking.sizes.size() || std::ssize(blocking.sizes) >= rank ||
      element_count(blocking.sizes) == 0) {
    fail(ErrorKind::invalid_model, "it needs a positive block size and two amounts for each spatial axis");
  }
  for (std::size_t i = 0; i < amounts.size(); ++i)
    (i % 2 == 0 ? blocking.before : blocking.after)[1 + i / 2] = amounts[i];
  return blocking;
}

Value space_to_batch(Node& node) {
  Builder& b = node.b;
  const Blocking blocking = read_blocking(node);
  Value x = b.pad(node.input(0), blocking.before, blocking.after);
  for (std::int64_t axis = std::ssize(blocking.sizes); axis > 0; --axis) {
    const std::int64_t block = blocking.sizes[axis - 1];
    Dims dims = x->dims();
    dims[axis] = floor_div(dims[axis], block);
    Dims split = dims;
    split.insert(split.begin() + axis + 1, block);
    dims[0] = dims[0] * block;
    x = b.reshape(ops::move_axis(b, b.reshape(x, split), axis + 1, 0), dims);
  }
  return x;
}

Value batch_to_space(Node& node) {
  Builder& b = node.b;
  const Blocking blocking = read_blocking(node);
  Value x = node.input(0);
  for (std::int64_t axis = 1; axis <= std::ssize(blocking.sizes); ++axis) {
    const std::int64_t block = blocking.sizes[axis - 1];
    Dims dims = x->dims();
    dims[0] = floor_div(dims[0], block);
    x = ops::move_axis(b, b.reshape(x, ops::joined({block}, dims)), 0, axis + 1);
    dims[axis] = dims[axis] * block;
    x = b.slice(b.reshape(x, dims), axis, blocking.before[axis],
                dims[axis] - blocking.before[axis] - blocking.after[axis]);
  }
  return x;
}

}  // namespace

Operators layer_operators() {
  using Filter = ops::ResizeOptions::Filter;
  return {
      {"AvgPool", pool<false>},
      {"AvgPool3D", pool<false>},
      {"BatchToSpaceND", batch_to_space},
      {"BiasAdd", bias_add},
      {"Conv2D", conv},
      {"Conv2DBackpropInput", conv_transpose},
      {"Conv3D", conv},
      {"DepthToSpace", blocks<ops::depth_to_space>},
      {"DepthwiseConv2dNative", depthwise_conv},
      {"FusedBatchNorm", batch_norm},
      {"FusedBatchNormV2", batch_norm},
      {"FusedBatchNormV3", batch_norm},
      {"MaxPool", pool<true>},
      {"MaxPool3D", pool<true>},
      {"ResizeBilinear", resize<Filter::linear>},
      {"ResizeNearestNeighbor", resize<Filter::nearest>},
      {"SpaceToBatchND", space_to_batch},
      {"SpaceToDepth", blocks<ops::space_to_depth>},
  };
}

}  // namespace gk::tf
