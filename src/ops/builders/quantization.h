// Linear quantization, and products of 8-bit integers.
#pragma once

#include "ops/builder.h"
#include "ops/builders/convolution.h"

namespace gk::ops {

/// real = (quantized - zero_point) * scale. Both broadcast to the tensor's shape, and the zero point may be
/// null.
struct Quantization {
  Value scale = nullptr;
  Value zero_point = nullptr;
};

/// A scale or zero point made to broadcast to `x`. It has one element, one for each position along the axis,
/// or the rank of `x` with an element for each `block` positions along the axis. Null stays null.
Value spread_parameter(Builder& b, Value parameter, Value x, std::int64_t axis, std::int64_t block = 0);

/// x - zero_point as fp32, which holds it exactly for all types of up to 16 bits.
Value centered(Builder& b, Value x, Value zero_point);
/// As fp32.
Value dequantize(Builder& b, Value x, const Quantization& quantization);
Value quantize(Builder& b, Value x, const Quantization& quantization, DType type);
/// The steps of `quantize` after the division. Integers always saturate.
Value round_to_quantized(Builder& b, Value quotient, Value zero_point, DType type, bool saturate = true);

/// The uint8 quantization whose range just covers `x` and 0.
Quantization fit_quantization(Builder& b, Value x);

/// The exact int32 products of `centered` 8-bit operands. They run as fp32 products, for which targets have
/// fast kernels, over stretches short enough that no sum is rounded.
Value integer_matmul(Builder& b, Value x, Value y);
Value integer_convolution(Builder& b, Value x, Value weights, const Window& window, std::int64_t groups);

/// The operands of a product with 4-bit weights, as in ops/narrow.h but of any float type.
struct Int4Weights {
  Value codes = nullptr;
  Value scales = nullptr;
  Value zeros = nullptr;  ///< May be null.
};
/// [k, n] floats from 0 to 15, as codes.
Value pack_int4_rows(Builder& b, Value values);
Value int4_matmul(Builder& b, Value x, const Int4Weights& weights, DType result);

}  // namespace gk::ops
