#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// The same result, of the same type, from simpler operators, with every intermediate float at least fp32.
/// It is the meaning of a composite, and may hold other composites, matmul or conv. It is also defined for
/// matmul and conv, as plain loops for the cases that a target has no kernel for, and for a convert to or
/// from a coded type. For anything else it is null.
Value decompose(Builder& builder, Value value);

}  // namespace gk::ops
