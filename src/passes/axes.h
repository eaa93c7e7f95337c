// How views treat axes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "ops/builder.h"

namespace gk::passes {

/// The axes whose size is not the constant 1.
Ints long_axes(const Dims& dims);

/// Axes before and after a reshape that hold the same elements.
struct AxisGroup {
  Ints from;
  Ints to;
};

/// The smallest such groups, outermost first. Axes of size 1 are in none.
std::vector<AxisGroup> reshape_groups(const Dims& from, const Dims& to);

/// What a slice takes of one axis.
struct Stride {
  Expr start;
  Expr size;
  std::int64_t step = 1;
};

/// One for each axis of the slice.
std::vector<Stride> strides_of(ir::Value slice);
ir::Value make_slice(ops::Builder& builder, ir::Value x, const std::vector<Stride>& strides);

/// Whether a gather may read `count` indices once each, where it now reads them repeated. It may not if there
/// can be no repeats at all, and nothing in the table for them to point at.
bool may_drop_repeats(ir::Value gather, Expr count);

/// The operand of a broadcast; any other value itself.
ir::Value unbroadcast(ir::Value value);

}  // namespace gk::passes
