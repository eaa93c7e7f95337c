// Operators that read images at positions that come from data.
#include "ops/builders/sampling.h"

#include "import/onnx/operators/families.h"
#include "ops/builders/shape.h"

namespace gk::onnx {
namespace {

Value grid_sample(Node& node) {
  // Opset 20 renamed two modes, and files have either name under either opset.
  const std::size_t mode = node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  using Filter = ops::Sampler::Filter;
  constexpr Filter filters[] = {Filter::linear, Filter::linear, Filter::nearest, Filter::cubic,
                                Filter::cubic};
  const ops::Sampler sampler{
      filters[mode],
      static_cast<ops::Sampler::Outside>(node.choice("padding_mode", {"zeros", "border", "reflection"})),
      node.flag("align_corners")};
  return ops::grid_sample(node.builder(), node.input(0), node.input(1, node.input(0)->rank()), sampler);
}

Value affine_grid(Node& node) {
  const Dims size = node.sizes_input(1);
  if (size.size() < 3) invalid("its size must list the batch, the channels and the spatial axes");
  return ops::affine_grid(node.builder(), node.input(0, 3), ops::dim_range(size, 2, std::ssize(size)),
                          node.flag("align_corners"));
}

Value roi_align(Node& node) {
  const ops::RoiOptions options{
      .height = node.integer("output_height", 1),
      .width = node.integer("output_width", 1),
      .samples = node.integer("sampling_ratio", 0),
      .scale = node.real("spatial_scale", 1),
      .half_pixel = node.opset() >= 16 &&
                    node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0,
      .maximum = node.choice("mode", {"avg", "max"}) == 1};
  return ops::roi_align(node.builder(), node.input(0, 4), node.input(1, 2), node.input(2, 1), options);
}

}  // namespace

void add_sampling(Registry& registry) {
  registry.add(standard_domain,
               {{"AffineGrid", affine_grid}, {"GridSample", grid_sample}, {"RoiAlign", roi_align}});
  registry.add(microsoft_domain, {{"GridSample", grid_sample}});
}

}  // namespace gk::onnx
