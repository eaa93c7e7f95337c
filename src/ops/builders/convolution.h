// Convolutions and pooling, over tensors laid out as [batch, channels, space...].
#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// How a window slides. Each list has an entry for each spatial axis.
struct Window {
  /// Strides and dilations of 1, and no padding.
  explicit Window(Dims sizes);

  /// Throws unless the lists fit `x` and their entries are positive.
  void check(Value x) const;
  std::int64_t rank() const { return std::ssize(sizes); }
  /// How many elements of the input it spans.
  Expr extent(std::int64_t axis) const { return (sizes[axis] - 1) * dilations[axis] + 1; }
  /// How many places it takes along a spatial axis of `size`.
  Expr count(std::int64_t axis, Expr size) const;
  /// Pads so that the result has ceil(size / stride) elements. An odd amount has its extra element at the end
  /// or at the start.
  void pad_to_same(Value x, bool extra_at_end);

  Dims sizes;
  Ints strides;
  Ints dilations;
  Dims before;
  Dims after;
  /// For pooling: adds a last window that overhangs the end, unless that would start in the padding.
  bool round_up = false;
};

Dims spatial_dims(Value x);
Ints spatial_axes(Value x);

/// `bias` has an element for each output channel, or is null.
Value convolution(Builder& b, Value x, Value weights, Value bias, const Window& window,
                  std::int64_t groups = 1);
/// The window's padding crops the result; a negative amount extends it.
Value transposed_convolution(Builder& b, Value x, Value weights, Value bias, const Window& window,
                             std::int64_t groups = 1);

struct Deformation {
  Value offsets = nullptr;  ///< [batch, groups * taps * spatial axes, counts...]
  Value mask = nullptr;     ///< Null, or a factor for each sample: [batch, groups * taps, counts...]
  std::int64_t groups = 1;  ///< Of input channels, each with offsets of its own.
};
/// Each tap reads the input at its usual place plus an offset, interpolating linearly.
Value deformable_convolution(Builder& b, Value x, Value weights, Value bias, const Window& window,
                             std::int64_t groups, const Deformation& deformation);

/// [batch, channels, counts..., sizes...]: what each window sees, with `fill` (null for 0) in the padding.
Value patches(Builder& b, Value x, const Window& window, Value fill = nullptr);
/// The inverse: sums overlapping patches into [batch, channels, image...].
Value sum_patches(Builder& b, Value patches, const Window& window, const Dims& image);

Value max_pool(Builder& b, Value x, const Window& window);
/// The row-major position in `x` of each window's first maximum.
Value max_pool_positions(Builder& b, Value x, const Window& window);
/// The overhang of `round_up` never counts.
Value average_pool(Builder& b, Value x, const Window& window, bool count_padding);
Value lp_pool(Builder& b, Value x, const Window& window, double p);

}  // namespace gk::ops
