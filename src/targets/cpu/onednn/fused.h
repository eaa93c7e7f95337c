// Hands a Requantization to a oneDNN primitive.
#pragma once

#include "targets/cpu/anchors/requantization.h"
#include "targets/cpu/onednn/layout.h"

namespace gk::cpu::onednn {

class Fused {
 public:
  /// The result has these dimensions and strides, with its columns on axis 1.
  Fused(const Library& library, Requantization requantization, const Ints& dims, const Ints& strides);

  /// Sets the scales and the steps. This and `find_roles` return false if oneDNN will not take them.
  bool attach(Handle attributes, int column_mask) const;
  bool adds_tensor() const { return !tensor_layouts_.empty(); }
  Handle bias_layout() const { return rank_ == 2 ? columns_layout_.get() : vector_layout_.get(); }
  bool find_roles(Handle plan);

  void prepare(Buffers buffers);
  const Array& out() const { return requantization_.out(); }
  void add_operands(Buffers buffers, Arguments& arguments) const;

 private:
  /// Of the second operand of a step; null if it has none.
  Handle operand_layout(const PostOp& step) const;
  std::int32_t role(std::size_t step) const;

  const Library& library_;
  Requantization requantization_;
  Chain chain_;
  std::size_t rank_;
  Index columns_;
  Owned vector_layout_;
  Owned columns_layout_{nullptr, nullptr};
  std::vector<std::pair<DType, Owned>> tensor_layouts_;
  std::int32_t role_spacing_ = 0;
};

}  // namespace gk::cpu::onednn
