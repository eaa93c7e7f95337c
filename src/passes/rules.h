// The parts of `optimize`. A rule gives a replacement for one value, or null. A pass over a module says
// whether it changed anything.
#pragma once

#include <functional>

#include "ops/builder.h"

namespace gk::passes {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;
using ops::Builder;

/// The replacement may differ from the value in how it is stored, and in how its sizes are spelled.
using Rule = std::function<Value(Builder&, Value)>;

/// Applies constant folding, common subexpressions, the simplifying rules below and then `extra`, until none
/// applies.
bool simplify(ir::Module& module, const Rule& extra = {});

/// Drops views that do nothing and merges chains of them.
Value simplify_view(Builder& builder, Value value);
/// Moves a broadcast after the work on it, so that the work is done at the smallest size.
Value sink_broadcast(Builder& builder, Value value);
Value simplify_algebra(Builder& builder, Value value);
/// Decides comparisons of positions, and turns gathers by evenly spaced positions into views.
Value simplify_indexing(Builder& builder, Value value);

/// GELU and SiLU.
Value recognize_activation(Builder& builder, Value value);
/// Softmax and the norms.
Value recognize_normalization(Builder& builder, Value value);
Value recognize_attention(Builder& builder, Value value);
/// Moves scales, causal masks and the repetition of key heads from an attention's operands into it.
Value refine_attention(Builder& builder, Value value);

/// Gives sizes that are equal on every legal input one spelling. Only for the outermost module.
bool respell_sizes(ir::Module& module);
/// Makes narrow products of those whose operands are dequantized.
bool recognize_narrow_products(ir::Module& module);
/// Folds zero padding into convolutions, and per-channel scales and shifts into weights and one bias.
bool fold_into_weights(ir::Module& module);
/// Makes one product of all those between one value and constant matrices.
bool merge_projections(ir::Module& module);

}  // namespace gk::passes
