#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// A convert to or from a coded type, from operators that only move coded elements.
Value convert_coded(Builder& builder, Value x, DType type);

}  // namespace gk::ops
