// Resize, and Upsample, which it replaced.
#include "import/onnx/operators/families.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/resize.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

using ops::ResizedAxis;
using ops::ResizeOptions;

/// Exporters pass an empty tensor for an input that they leave out.
Value listed_input(const Node& node, std::size_t index) {
  Value list = node.optional_input(index);
  return list != nullptr && list->elements() != 0 ? list : nullptr;
}

Values real_entries(Builder& b, Value list, std::int64_t count, std::string_view what) {
  if (list->rank() != 1 || provably_ne(list->dim(0), count)) {
    invalid("its {} must have {} entries, but have shape {}", what, count, list->dims());
  }
  Values entries;
  for (std::int64_t i = 0; i < count; ++i)
    entries.push_back(b.convert(ops::select_index(b, list, 0, i), DType::f32));
  return entries;
}

std::vector<ResizedAxis> by_scales(Builder& b, Value x, const Ints& axes, Value list) {
  const Values scales = real_entries(b, list, std::ssize(axes), "scales");
  std::vector<ResizedAxis> resized;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    resized.push_back({axes[i], ops::scaled_size(b, x->dim(axes[i]), scales[i]), scales[i]});
  }
  return resized;
}

std::vector<ResizedAxis> by_sizes(Node& node, const Ints& axes) {
  Builder& b = node.builder();
  const Dims sizes = node.sizes_input(3);
  if (sizes.size() != axes.size()) invalid("it has {} sizes for {} axes", sizes.size(), axes.size());
  std::vector<ResizedAxis> resized;
  Dims old_sizes;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    resized.push_back({axes[i], sizes[i]});
    old_sizes.push_back(node.input(0)->dim(axes[i]));
  }
  const std::size_t policy =
      node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0) return resized;

  Value old_reals = b.convert(b.size_values(old_sizes), DType::f32);
  Value ratios = b.div(b.convert(b.size_values(sizes), DType::f32), old_reals);
  Value scale = b.reshape(b.reduce(policy == 1 ? Fn::min : Fn::max, ratios, {0}), {});
  const Dims rounded =
      ops::read_sizes(b, b.convert(ops::map_scalar(b, Fn::add, b.mul(old_reals, scale), 0.5), DType::i64));
  for (std::size_t i = 0; i < axes.size(); ++i) resized[i] = {axes[i], rounded[i], scale};
  return resized;
}

ResizeOptions::Filter read_filter(const Node& node) {
  if (node.text("mode", "") == "bilinear") return ResizeOptions::Filter::linear;
  return static_cast<ResizeOptions::Filter>(node.choice("mode", {"nearest", "linear", "cubic"}));
}

ResizeOptions read_options(const Node& node) {
  const std::size_t coordinates =
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_half_pixel_for_nn", "tf_crop_and_resize"});
  const std::size_t rounding =
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  return {.filter = read_filter(node),
          .coordinates = static_cast<ResizeOptions::Coordinates>(coordinates),
          .rounding = static_cast<ResizeOptions::Rounding>(rounding),
          .cubic_coefficient = node.real("cubic_coeff_a", -0.75),
          .extrapolation_value = node.real("extrapolation_value", 0),
          .exclude_outside = node.flag("exclude_outside"),
          .antialias = node.flag("antialias")};
}

Value resize(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const Ints axes = ops::normalize_axes(node.ints("axes", ops::axis_range(0, x->rank())), x->rank());
  const ResizeOptions options = read_options(node);
  Value scales = listed_input(node, 2);
  if ((scales == nullptr) == (listed_input(node, 3) == nullptr)) invalid("it needs either scales or sizes");
  std::vector<ResizedAxis> resized = scales != nullptr ? by_scales(b, x, axes, scales) : by_sizes(node, axes);
  if (options.coordinates == ResizeOptions::Coordinates::tf_crop_and_resize) {
    const Values region = real_entries(b, node.input(1), 2 * std::ssize(axes), "region bounds");
    for (std::size_t i = 0; i < axes.size(); ++i) {
      resized[i].region_start = region[i];
      resized[i].region_end = region[axes.size() + i];
    }
  }
  return ops::resize(b, x, resized, options);
}

Value upsample(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const std::vector<double> listed =
      node.has("height_scale")
          ? std::vector<double>{1, 1, node.real("height_scale", 1), node.real("width_scale", 1)}
          : node.reals("scales");
  Value scales = listed.empty() ? node.input(1)
                                : b.constant(Tensor::of_doubles(DType::f32, {std::ssize(listed)}, listed));
  return ops::resize(b, x, by_scales(b, x, ops::axis_range(0, x->rank()), scales),
                     {.filter = read_filter(node),
                      .coordinates = ResizeOptions::Coordinates::asymmetric,
                      .rounding = ResizeOptions::Rounding::by_direction});
}

}  // namespace

void add_resizing(Registry& registry) {
  registry.add(standard_domain, {{"Resize", upsample}, {"Resize", resize, 11}, {"Upsample", upsample}});
}

}  // namespace gk::onnx
