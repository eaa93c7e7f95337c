// Resampling along any axes.
#pragma once

#include <vector>

#include "ops/builder.h"

namespace gk::ops {

/// The choices are those of ONNX's Resize.
struct ResizeOptions {
  enum class Filter : std::uint8_t { nearest, linear, cubic };
  enum class Coordinates : std::uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn,
    tf_crop_and_resize,
  };
  /// `by_direction` is `floor` when enlarging and `ceil` when shrinking.
  enum class Rounding : std::uint8_t { round_prefer_floor, round_prefer_ceil, floor, ceil, by_direction };

  Filter filter = Filter::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::round_prefer_floor;
  double cubic_coefficient = -0.75;
  double extrapolation_value = 0;
  bool exclude_outside = false;
  bool antialias = false;
};

struct ResizedAxis {
  std::int64_t axis = 0;
  Expr size;
  /// fp32 scalars. With no `scale` it is the ratio of the sizes. The region is for tf_crop_and_resize.
  Value scale = nullptr;
  Value region_start = nullptr;
  Value region_end = nullptr;
};

/// floor(size * scale), for an fp32 scalar.
Expr scaled_size(Builder& b, Expr size, Value scale);

Value resize(Builder& b, Value x, const std::vector<ResizedAxis>& axes, const ResizeOptions& options);

}  // namespace gk::ops
