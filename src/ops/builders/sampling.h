// Reading images [batch, channels, space...] at positions that come from data.
#pragma once

#include "ops/builder.h"

namespace gk::ops {

struct Sampler {
  enum class Filter : std::uint8_t { linear, nearest, cubic };
  enum class Outside : std::uint8_t { zeros, border, reflection };

  Filter filter = Filter::linear;
  Outside outside = Outside::zeros;
  /// Whether an image ends at the centres of its outer pixels, rather than at their edges.
  bool align_corners = false;
};

/// Interpolates the images numbered in `image` at a coordinate, in pixels, for each spatial axis. These all
/// broadcast together, and the result has their shape, then the channels.
Value sample(Builder& b, Value x, Value image, const Values& coordinates, const Sampler& sampler);

/// `grid` is [batch, positions..., axes], from -1 to 1, with the last spatial axis first.
Value grid_sample(Builder& b, Value x, Value grid, const Sampler& sampler);
/// The grid of an affine map [batch, axes, axes + 1] over an image with these spatial sizes.
Value affine_grid(Builder& b, Value theta, const Dims& space, bool align_corners);

struct RoiOptions {
  std::int64_t height = 1;
  std::int64_t width = 1;
  std::int64_t samples = 0;  ///< Along each side of a bin. With 0, there is about one for each pixel.
  double scale = 1;
  bool half_pixel = true;
  bool maximum = false;
};

/// Pools each region (left, top, right, bottom) of the image numbered in `images`, as ONNX's RoiAlign.
Value roi_align(Builder& b, Value x, Value regions, Value images, const RoiOptions& options);

}  // namespace gk::ops
