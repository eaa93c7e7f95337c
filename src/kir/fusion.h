// Decides which values reach memory. Every other value is computed inside the kernels that read it.
#pragma once

#include <optional>
#include <vector>

#include "kir/anchors.h"

namespace gk::kir {

/// A concat of more operands gets a kernel for each, instead of a choice for each element.
inline constexpr std::size_t kMostSelectedPieces = 4;
inline bool is_wide_concat(Value value) {
  return value->is(Op::concat) && value->inputs.size() > kMostSelectedPieces;
}

/// The loops of one kernel, and the reductions that can share them.
struct LoopNest {
  std::vector<Axis> axes;  ///< Those of the stored value. Some may be reduce axes too.
  std::vector<Axis> reduce_axes;

  /// The index of a reduction's operand if its result, at `index`, can be computed in this nest. The first
  /// reduction sets the reduce axes.
  std::optional<Index> enter(Value reduce, const Index& index);
};

/// An anchor with the elementwise work that follows it.
struct Epilogue {
  Value anchor = nullptr;
  int parts = 1;
  Index index;  ///< Of the stored value, in terms of the anchor's domain.
};

struct Placement {
  /// It depends on no input and no symbol, so it is computed once, when the program is loaded.
  bool is_static = false;
  /// It has a kernel and a buffer. Parameters and constants are in memory without that.
  bool stored = false;
  /// It is an anchor or a later step in its epilogue.
  bool in_epilogue = false;
  /// The order in memory that a reader of a stored value asks for; empty if none does.
  Ints order;
  std::optional<Epilogue> epilogue;  ///< Of the stored value that ends one.
  LoopNest nest;                     ///< Of a stored value with no anchor.
};

/// By instruction id.
using Placements = std::vector<Placement>;

/// Takes a legalized module, to which it adds a copy of each weight that the target wants packed.
Placements plan_fusion(ir::Module& module, const Capabilities& capabilities);

/// Marks the epilogue of each anchor. `order` is the module's, and `is_static` is already set.
void grow_epilogues(const Values& order, const Capabilities& capabilities, Placements& placements);

/// The scalar, if `codes` are `source` times that, saturated to f8e4m3fn.
std::optional<double> fp8_scale(Value codes, Value source);

/// Whether the anchor's second operand must be laid out as Capabilities::packs_weights says.
inline bool has_packed_weight(Value anchor, const Capabilities& capabilities, const Placements& placements) {
  if (!capabilities.packs_weights || !anchor->is(Op::matmul))
    return capabilities.packs_weights && anchor->is(Op::conv);
  Value weight = anchor->inputs[1];
  return anchor->inputs.size() > 2 || size_of(weight->dtype()) == 1 ||
         placements[(weight->is(Op::broadcast) ? weight->inputs[0] : weight)->id].is_static;
}

}  // namespace gk::kir
