// Activation functions that are not single functions of the IR. Each keeps the type of `x`.
#pragma once

#include "ops/builder.h"

namespace gk::ops {

Value leaky_relu(Builder& b, Value x, double slope);
/// `slope` broadcasts to the shape of `x`.
Value prelu(Builder& b, Value x, Value slope);
Value thresholded_relu(Builder& b, Value x, double threshold);
/// gain * (x if x > 0, else alpha * (exp(x / width) - 1)): ELU, SELU and CELU.
Value exponential_linear(Builder& b, Value x, double alpha, double gain = 1, double width = 1);
/// alpha * x + beta, clipped to [0, 1].
Value hard_sigmoid(Builder& b, Value x, double alpha, double beta);
Value hard_swish(Builder& b, Value x);
/// x * sigmoid(alpha * x): SiLU and quick GELU.
Value swish(Builder& b, Value x, double alpha);
Value softplus(Builder& b, Value x);
Value softsign(Builder& b, Value x);
Value mish(Builder& b, Value x);
/// 0 within `threshold` of 0; elsewhere x, moved towards 0 by `bias`.
Value shrink(Builder& b, Value x, double threshold, double bias);
Value log_softmax(Builder& b, Value x, std::int64_t axis);
/// 1 at the first maximum along the axis, and 0 elsewhere.
Value hardmax(Builder& b, Value x, std::int64_t axis);

}  // namespace gk::ops
