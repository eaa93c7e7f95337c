// The epilogue of an 8-bit product, as steps that can be done in registers.
#pragma once

#include <optional>
#include <vector>

#include "targets/cpu/simd/quads.h"
#include "targets/cpu/step.h"

namespace gk::cpu {

/// One value for all columns, or one for each.
using Columns = std::vector<float>;

struct PostOp {
  PostOpKind kind = PostOpKind::round;
  Columns values;  ///< For a clip, its two bounds.
  Array tensor;    ///< Dense, like the result.
};

/// The sums times `scale`, plus `bias`, then each step. An 8-bit result is rounded and saturated at the end.
struct Chain {
  Columns scale;
  Columns bias;
  std::vector<PostOp> steps;
};

class Requantization {
 public:
  /// Nothing unless the epilogue only scales, shifts, adds whole tensors, clips and rounds.
  static std::optional<Requantization> match(const Site& site);

  const Array& out() const { return out_; }
  /// With no buffers, only its structure is right.
  std::optional<Chain> evaluate(Buffers buffers) const;

 private:
  std::vector<kir::Node> nodes_;
  std::vector<Array> loads_;  ///< By node. Constants for each column have one axis.
  kir::NodeId result_ = kir::kNone;
  Array out_;
};

}  // namespace gk::cpu
