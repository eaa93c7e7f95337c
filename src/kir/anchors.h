// How matmul, conv, attention and group norm see their operands and their result.
#pragma once

#include "kir/indexing.h"
#include "kir/lower.h"

namespace gk::kir {

inline bool is_sweep(Value value) {
  return value->is(Op::scan) || value->is(Op::topk) ||
         (value->is(Op::nms) && !value->attributes.has("defines"));
}

/// Whether a legalized module's instruction is run by a target's own kernel.
inline bool is_anchor(Value value) {
  return value->is(Op::matmul) || value->is(Op::conv) || value->is(Op::attention) || value->is(Op::norm) ||
         is_sweep(value);
}

/// As Conv::is_depthwise.
bool is_depthwise(const ir::Instruction& conv);

/// An operand, which the kernel reads from memory as a View over `axes`.
struct Operand {
  enum class Layout : std::uint8_t {
    any,
    matrix,  ///< One of the last two strides is 1.
    rows,    ///< The innermost axis of `order` has stride 1.
    pixels,  ///< As rows, and the other axes are dense around the next stride.
    dense,   ///< Dense in `order`.
  };
  Value value;
  std::vector<Axis> axes;
  Index index;  ///< In `value`, in terms of the axes.
  Ints order;   ///< The best order of the axes in memory, outermost first.
  Layout layout;

  /// The view that reads the operand at `offset`, if the kernel can use it.
  std::optional<View> view_at(Expr offset, std::int64_t alignment_bytes) const;
  /// The order in memory of the axes of `base` that suits this operand best.
  Ints order_for(const Base& base) const;
  /// Whether the value under the operand's views can be read in place, if it is laid out in that order.
  bool suits_base(std::int64_t alignment_bytes) const;
};

/// `packed` says that the second operand is a constant that is laid out for the kernel.
std::vector<Operand> operands_of(Value anchor, bool packed);

/// The kernel's axes, and the element of the result that they point at. Attention and sweeps have none.
struct Domain {
  std::vector<Axis> axes;
  Index index;
};
Domain domain_of(Value anchor, int parts);

/// Sets the anchor of `kernel` from the views of the operands.
void set_anchor(Kernel& kernel, Value anchor, const std::vector<View>& operands, int parts);

}  // namespace gk::kir
