// The operations that random graphs are made of.
#pragma once

#include <string_view>

#include "ops/builder.h"
#include "random/recipe.h"

namespace gk::random_graphs {

struct Term {
  ir::Value value = nullptr;
  /// Bounds the significant bits. While fp32 has that many, all targets compute the very same floats.
  int bits = 0;
};

/// Begins the names of the inputs that must hold small integers.
inline constexpr std::string_view whole_prefix = "whole";

Dims size_symbols();
Tensor random_tensor(Dice& dice, DType type, const Ints& shape, bool is_whole);

Term random_input(ops::Builder& builder, Dice& dice);
/// Some operation on `x`, which may use `other` too.
Term random_step(ops::Builder& builder, Dice& dice, Term x, Term other);

}  // namespace gk::random_graphs
