// The host's side of simd/quads.h.
#pragma once

#include <optional>

#include "targets/cpu/anchors/epilogue.h"
#include "targets/cpu/anchors/gemm.h"
#include "targets/cpu/anchors/requantization.h"

namespace gk::cpu {

class QuadPlan {
 public:
  /// The product counts in quads, and has constant weights.
  QuadPlan(const Site& site, const Gemm& gemm);

  /// Whether the epilogue runs in registers.
  bool is_fused() const { return requantization_.has_value(); }
  /// After `b` is packed, takes what could saturate out of it.
  void prepare(const Operand& b, Buffers buffers, WeightCache& weights);
  /// For the block at `position`, whose panels start `b_offset` bytes in. Sets the stride of c if fused.
  Quads attach(Buffers buffers, const Position& position, Index b_offset, Product& product) const;

 private:
  Index lanes_;
  Index panel_vectors_;
  Index panels_;
  Ints depth_offsets_;
  std::optional<Requantization> requantization_;
  Chain chain_;
  const std::int32_t* extra_starts_ = nullptr;
  const std::int32_t* extras_ = nullptr;
};

}  // namespace gk::cpu
