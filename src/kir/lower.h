#pragma once

#include <functional>

#include "kir/plan.h"

namespace gk::kir {

/// What fusion needs to know of a target.
struct Capabilities {
  /// Whether the target has a kernel for this matmul, conv, attention or grouped norm. If not, it is
  /// decomposed.
  std::function<bool(const ir::Instruction&)> has_anchor = [](const ir::Instruction&) { return false; };
  /// Whether it has one for this Sweep. If not, the host runs it.
  std::function<bool(const ir::Instruction&)> has_sweep = [](const ir::Instruction&) { return false; };
  /// Whether a trip to the host costs so much that modules go through kir::offload, and that a check raises a
  /// flag, as a bad index does.
  bool avoids_host = false;
  /// Whether constant operands are rewritten with the summed axis innermost: [n, k] and [o, window..., c].
  /// Otherwise they are any strided view, so a mapped weight is not copied.
  bool packs_weights = false;
  /// Whether Matmul::parts may be 2.
  bool gated_matmul = false;
  /// Whether anchors are as fast on part of a wider tensor, so that a concat's operands are computed in it.
  bool joins_in_place = false;
  /// The offset and strides of an anchor's operands are multiples of this many bytes, if the length of their
  /// rows allows it; an operand that is not is copied.
  std::int64_t operand_alignment = 1;
  /// Whether kernels convert between fp32 and f8e4m3fn themselves. Otherwise that is done with tables.
  bool converts_fp8 = false;
  /// What the operands of an 8-bit product are converted to if the target has no kernel for it.
  DType widened_factors = DType::f32;
  /// Whether a matmul may have a prologue and guarded stores, and so do its neighbours' work.
  bool shares_anchors = false;
  /// Whether the target can give Kernel::moments for this product.
  std::function<bool(const Kernel&)> makes_moments = [](const Kernel&) { return false; };
};

/// Whether an instruction has no kernel, so that the runtime must cut the graph there.
bool runs_on_host(ir::Value value, const Capabilities& capabilities);

/// Fuses a module without such operators into kernels. Inputs and outputs are dense and row-major, and every
/// output has a buffer of its own. Requirements on sizes that this finds are added to the module.
Plan lower(ir::Module& module, const Capabilities& capabilities);

}  // namespace gk::kir
