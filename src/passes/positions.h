// Tensors whose elements are a formula of their position, as exporters build indices and masks.
#pragma once

#include <optional>
#include <vector>

#include "ir/module.h"

namespace gk::passes {

/// Scores are taken to be masked out by adding this or less. Half's lowest value is just below it.
inline constexpr double kMaskedScore = -6e4;

/// A loop variable for each axis.
Dims any_position(const Dims& dims);

/// The element of an integer tensor at `position`, if it is a short formula.
std::optional<Expr> element_at(ir::Value value, const Dims& position);

/// A formula that is 0 or more exactly where a mask is open: true if it is bool, and 0 if it is a float.
/// Where it is not, a float is kMaskedScore or less.
std::optional<Expr> mask_margin(ir::Value mask, const Dims& position);

/// As mask_margin, for a mask that is open where all of several formulas are 0 or more, as a bound on an
/// absolute value or a constant band is. None if it is not known.
std::vector<Expr> mask_margins(ir::Value mask, const Dims& position);

}  // namespace gk::passes
