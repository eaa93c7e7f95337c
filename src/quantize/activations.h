// Brings activations into 8 bits, with as little work as possible for the kernel that makes them.
#pragma once

#include "quantize/encoding.h"

namespace gk::quantize {

Value vector_constant(Builder& builder, const std::vector<double>& values);

/// Whether `x` is a view of an attention's result, which nothing else reads.
bool shows_attention(Value x);

/// `x`, whose channels lie along `axis`, in the encoding. If nothing will need `x` itself afterwards
/// (`is_last_use`), the steps are folded into the scales that made it, and come before its pooling.
Value encode(Builder& builder, Value x, std::int64_t axis, const Encoding& encoding, bool is_last_use);

/// The real values, in fp32, of a tensor whose encoding has no zeros.
Value decode(Builder& builder, Value stored, std::int64_t axis, const Encoding& encoding);

}  // namespace gk::quantize
