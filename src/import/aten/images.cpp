// Convolution, pooling and resampling.
#include "import/aten/node.h"
#include "ops/builders/convolution.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/resize.h"
#include "ops/builders/sampling.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::aten {
namespace {

using Filter = ops::ResizeOptions::Filter;

ops::Window read_window(Node& n, const Dims& sizes) {
  ops::Window window(sizes);
  window.strides = n.ints("stride", sizes.size());
  if (window.strides.empty()) window.strides = n.ints("kernel_size", sizes.size());
  if (n.has("dilation")) window.dilations = n.ints("dilation", sizes.size());
  const bool pads_each = n.argument("padding").items.size() == sizes.size();
  window.before = window.after = pads_each ? n.sizes("padding") : to_dims(n.ints("padding", sizes.size()));
  window.round_up = n.flag("ceil_mode");
  return window;
}

ops::Window read_window(Node& n, std::size_t rank) {
  const Term& kernel = n.argument("kernel_size");
  return read_window(
      n, kernel.items.size() == rank ? n.sizes("kernel_size") : to_dims(n.ints("kernel_size", rank)));
}

/// `self`, with a batch axis even if it came without.
Value batched(Node& n, std::int64_t spatial_rank) {
  Value x = n.tensor();
  return x->rank() == spatial_rank + 1 ? n.b.unsqueeze(x, 0) : x;
}

Value convolution(Node& n) {
  Value weights = n.tensor("weight");
  ops::Window window = read_window(n, ops::spatial_dims(weights));
  if (n.flag("transposed")) {
    const Ints extra = n.ints("output_padding", window.sizes.size());
    for (std::size_t i = 0; i < extra.size(); ++i) window.after[i] = window.after[i] - extra[i];
  }
  const auto build = n.flag("transposed") ? ops::transposed_convolution : ops::convolution;
  return build(n.b, n.tensor("input"), weights, n.optional_tensor("bias"), window, n.integer("groups"));
}

Value deformable_convolution(Node& n) {
  Value weights = n.tensor("weight");
  ops::Window window(ops::spatial_dims(weights));
  window.strides = {n.integer("stride_h"), n.integer("stride_w")};
  window.dilations = {n.integer("dilation_h"), n.integer("dilation_w")};
  window.before = window.after = {n.size("pad_h"), n.size("pad_w")};
  return ops::deformable_convolution(
      n.b, n.tensor("input"), weights, n.tensor("bias"), window, n.integer("groups"),
      {n.tensor("offset"), n.flag("use_mask") ? n.tensor("mask") : nullptr, n.integer("offset_groups")});
}

template <int rank>
Values max_pool(Node& n) {
  Value x = batched(n, rank);
  const ops::Window window = read_window(n, rank);
  Value values = ops::max_pool(n.b, x, window);
  if (!n.wants(1)) return {values};
  Value plane = n.b.size_value(product(ops::spatial_dims(x)));
  return {values, n.b.map(Fn::rem, {ops::max_pool_positions(n.b, x, window), plane})};
}

template <int rank>
Value average_pool(Node& n) {
  Builder& b = n.b;
  Value x = batched(n, rank);
  const ops::Window window = read_window(n, rank);
  if (!n.has("divisor_override")) return ops::average_pool(b, x, window, n.flag("count_include_pad"));
  Value sums =
      b.reduce(Fn::add, ops::patches(b, ops::widen(b, x), window), ops::axis_range(2 + rank, 2 + 2 * rank));
  return ops::map_scalar(b, Fn::div, sums, n.real("divisor_override"));
}

/// The mean (for add) or maximum of each of `count` stretches that cover an axis, and may overlap.
Value pool_unevenly(Builder& b, Fn fn, Value x, std::int64_t axis, Expr count) {
  const Expr size = x->dim(axis);
  Value scaled = b.unsqueeze(b.mul(b.iota(count), b.size_value(size)), 1);
  Value first = b.div(scaled, b.size_value(count));
  Value last = b.div(b.add(scaled, b.size_value(size - 1)), b.size_value(count));
  Value taps = b.add(first, b.iota(ceil_div(size, count) + 1));
  Value values = b.gather(x, b.map(Fn::min, {taps, last}), axis);
  if (fn == Fn::max) return b.squeeze(b.reduce(fn, values, {axis + 1}), axis + 1);

  const auto spread = [&](Value table) {
    return b.reshape(table, ops::joined(table->dims(), Dims(x->rank() - axis - 1, 1)));
  };
  values = b.select(spread(b.map(Fn::less_equal, {taps, last})), values, b.scalar_like(x, 0));
  Value lengths = b.convert(b.add(b.sub(last, first), b.integer(1)), x->dtype());
  return b.squeeze(b.div(b.reduce(Fn::add, values, {axis + 1}), spread(lengths)), axis + 1);
}

template <Fn fn, int rank>
Value adaptive_pool(Node& n) {
  Builder& b = n.b;
  Value x = fn == Fn::add ? ops::widen(b, n.tensor()) : n.tensor();
  const Dims dims = n.dims();
  // Axes that divide evenly are split in two, and reduced together.
  Dims split = ops::dim_range(dims, 0, x->rank() - rank);
  Ints axes;
  for (std::int64_t axis = x->rank() - rank; axis < x->rank(); ++axis) {
    const std::optional<Expr> ratio = dims[axis] == 0 ? std::nullopt : exact_div(x->dim(axis), dims[axis]);
    if (!ratio) x = pool_unevenly(b, fn, x, axis, dims[axis]);
    split = ops::joined(split, {dims[axis], ratio.value_or(1)});
    axes.push_back(std::ssize(split) - 1);
  }
  x = b.reshape(x, split);
  return fn == Fn::add ? b.mean(x, axes) : b.reduce(fn, x, axes);
}

Value image_to_columns(Node& n) {
  Value patches = ops::patches(n.b, batched(n, 2), read_window(n, 2));
  return n.b.reshape(n.b.transpose(patches, {0, 1, 4, 5, 2, 3}), n.dims());
}

Value columns_to_image(Node& n) {
  Value x = batched(n, 1);
  const ops::Window window = read_window(n, 2);
  const Dims image = n.sizes("output_size");
  const Dims split{x->dim(0),
                   floor_div(x->dim(1), product(window.sizes)),
                   window.sizes[0],
                   window.sizes[1],
                   window.count(0, image.at(0)),
                   window.count(1, image.at(1))};
  return ops::sum_patches(n.b, n.b.transpose(n.b.reshape(x, split), {0, 1, 4, 5, 2, 3}), window, image);
}

/// The fp64 factor that was asked for along a spatial axis, or null if a size was.
Value scale_factor(Node& n, Value x, std::int64_t axis) {
  if (n.has("scale_factors")) return n.b.convert(n.tensors("scale_factors").at(axis - 2), DType::f64);
  const std::string name = x->rank() == 3 ? "scales" : format("scales_{}", "whd"[x->rank() - 1 - axis]);
  return n.has(name) ? n.operand(name, DType::f64) : nullptr;
}

Value resized_input(Node& n) { return n.tensor(n.has("input") ? "input" : "self"); }

/// PyTorch multiplies by the inverse scale in fp32, and which element is nearest hangs on that rounding.
template <bool from_centres>
Value upsample_nearest(Node& n) {
  Builder& b = n.b;
  Value x = resized_input(n);
  const Dims dims = n.dims();
  const auto real = [&](Expr size) { return b.convert(b.size_value(size), DType::f64); };
  Dims repeats(x->rank(), 1);
  for (std::int64_t axis = x->rank() - 1; axis >= 2; --axis) {
    Value factor = scale_factor(n, x, axis);
    const std::optional<std::int64_t> whole = exact_div(dims[axis], x->dim(axis)).value_or(0).constant();
    if (whole > 0 && (factor == nullptr || ops::known_scalar(factor) == static_cast<double>(*whole))) {
      repeats[axis] = *whole;
      continue;
    }
    Value step = factor != nullptr ? ops::reciprocal(b, factor) : b.div(real(x->dim(axis)), real(dims[axis]));
    Value places = b.convert(b.iota(dims[axis]), DType::f32);
    if (from_centres) places = ops::map_scalar(b, Fn::add, places, 0.5);
    places = b.convert(b.mul(places, b.convert(step, DType::f32)), DType::i64);
    x = b.gather(x, b.map(Fn::min, {places, b.size_value(x->dim(axis) - 1)}), axis);
  }
  return ops::repeat_elements(b, x, repeats);
}

template <Filter filter, bool antialias = false>
Value upsample(Node& n) {
  using Coordinates = ops::ResizeOptions::Coordinates;
  Value x = resized_input(n);
  const bool aligns = n.flag("align_corners");
  if (antialias && aligns) fail(ErrorKind::unsupported, "it antialiases with align_corners");
  if (!is_float(x->dtype())) fail(ErrorKind::unsupported, "it interpolates integers");
  const Dims dims = n.dims();
  std::vector<ops::ResizedAxis> axes;
  for (const std::int64_t axis : ops::spatial_axes(x)) {
    const bool is_copied = filter == Filter::linear && dims[axis] == x->dim(axis);
    Value factor = aligns || is_copied ? nullptr : scale_factor(n, x, axis);
    axes.push_back({axis, dims[axis], factor != nullptr ? n.b.convert(factor, DType::f32) : nullptr});
  }
  return ops::resize(n.b, x, axes,
                     {.filter = filter,
                      .coordinates = aligns ? Coordinates::align_corners : Coordinates::half_pixel,
                      .cubic_coefficient = antialias ? -0.5 : -0.75,
                      .exclude_outside = antialias,
                      .antialias = antialias});
}

/// PyTorch numbers its modes in the order of ops::Sampler's.
Value grid_sample(Node& n) {
  return ops::grid_sample(
      n.b, n.tensor("input"), n.tensor("grid"),
      {static_cast<ops::Sampler::Filter>(n.integer("interpolation_mode")),
       static_cast<ops::Sampler::Outside>(n.integer("padding_mode")), n.flag("align_corners")});
}

Value roi_align(Node& n) {
  Builder& b = n.b;
  Value regions = n.tensor("rois");
  return ops::roi_align(b, n.tensor("input"), b.slice(regions, 1, 1, 4),
                        b.convert(ops::select_index(b, regions, 1, 0), DType::i64),
                        {n.integer("pooled_height"), n.integer("pooled_width"), n.integer("sampling_ratio"),
                         n.real("spatial_scale"), n.flag("aligned")});
}

}  // namespace

Operators image_operators() {
  return {
      {"convolution", convolution},
      {"torchvision.deform_conv2d", deformable_convolution},
      {"max_pool2d_with_indices", max_pool<2>},
      {"max_pool3d_with_indices", max_pool<3>},
      {"avg_pool2d", average_pool<2>},
      {"avg_pool3d", average_pool<3>},
      {"_adaptive_avg_pool2d adaptive_avg_pool2d", adaptive_pool<Fn::add, 2>},
      {"_adaptive_avg_pool3d adaptive_avg_pool3d", adaptive_pool<Fn::add, 3>},
      {"adaptive_max_pool2d", adaptive_pool<Fn::max, 2>},
      {"adaptive_max_pool3d", adaptive_pool<Fn::max, 3>},
      {"im2col", image_to_columns},
      {"col2im", columns_to_image},
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_nearest1d.vec "
       "upsample_nearest2d.vec "
       "upsample_nearest3d.vec",
       upsample_nearest<false>},
      {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d "
       "_upsample_nearest_exact1d.vec _upsample_nearest_exact2d.vec _upsample_nearest_exact3d.vec",
       upsample_nearest<true>},
      {"upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_linear1d.vec "
       "upsample_bilinear2d.vec "
       "upsample_trilinear3d.vec",
       upsample<Filter::linear>},
      {"upsample_bicubic2d upsample_bicubic2d.vec", upsample<Filter::cubic>},
      {"_upsample_bilinear2d_aa _upsample_bilinear2d_aa.vec", upsample<Filter::linear, true>},
      {"_upsample_bicubic2d_aa _upsample_bicubic2d_aa.vec", upsample<Filter::cubic, true>},
      {"grid_sampler_2d grid_sampler_3d grid_sampler", grid_sample},
      {"torchvision.roi_align", roi_align},
  };
}

}  // namespace gk::aten
