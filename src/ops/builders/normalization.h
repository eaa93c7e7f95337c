// Normalisations. Channels are axis 1, a scale or bias may be null, and the result has the type of `x`.
#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// x / sqrt(mean(x^2) + epsilon) over the axes, after subtracting the mean if `center`.
Value normalize(Builder& b, Value x, const Ints& axes, double epsilon, bool center);

/// Over the axes from `axis` on. The scale and bias broadcast to the shape of `x`.
Value layer_norm(Builder& b, Value x, std::int64_t axis, double epsilon, Value scale, Value bias);
Value rms_norm(Builder& b, Value x, std::int64_t axis, double epsilon, Value scale);

/// The scale and bias have an element for each channel.
Value instance_norm(Builder& b, Value x, double epsilon, Value scale, Value bias);
Value group_norm(Builder& b, Value x, std::int64_t groups, double epsilon, Value scale, Value bias);

struct Moments {
  Value mean;
  Value variance;
};

/// Over the axes, which stay with size 1, and at least in fp32.
Moments moments(Builder& b, Value x, const Ints& axes);

/// With given statistics. They, the scale and the bias have one shape, which lines up with `x` from
/// `channel_axis` on.
Value batch_norm(Builder& b, Value x, const Moments& statistics, double epsilon, Value scale, Value bias,
                 std::int64_t channel_axis = 1);

/// x / (bias + alpha * mean(x^2))^beta, where the mean is over `size` neighbouring channels.
Value local_response_norm(Builder& b, Value x, std::int64_t size, double alpha, double beta, double bias);

}  // namespace gk::ops
