// Makes instructions. Op builders (Gemm, Einsum, ...) are free functions over this class.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/module.h"

namespace gk::ops {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;

/// Checks each operation, records what it requires of sizes, and simplifies as it goes: an identity gives its
/// operand back, and small constants and shape arithmetic are folded (ops/fold.h). So the result need not be
/// an instruction of the operator asked for. Axes may be negative.
class Builder {
 public:
  explicit Builder(ir::Module& module, std::string origin = {})
      : module_(module), origin_(std::move(origin)) {}

  ir::Module& module() const { return module_; }
  const std::string& origin() const { return origin_; }
  void set_origin(std::string origin) { origin_ = std::move(origin); }

  /// Any operator, with attributes exactly as ir/op.h gives them.
  Value make(Op op, Values inputs, ir::Attributes attributes = {});
  /// Like `model`, on other operands.
  Value remake(const ir::Instruction& model, Values inputs);

  Value param(const std::string& name, ir::Type type);
  Value constant(Tensor value);
  Value scalar(DType type, double value);
  Value integer(std::int64_t value, DType type = DType::i64);
  /// A scalar to combine with `like`: fp32 beside half precision, which would round it.
  Value scalar_like(Value like, double value);
  Value full(const Dims& dims, DType type, double value);
  Value iota(Expr size);
  Value size_value(Expr size);           ///< An int64 scalar.
  Value size_values(const Dims& sizes);  ///< An int64 vector.

  /// Broadcasts the operands against each other as NumPy does. Beside half tensors, an fp32 scalar does not
  /// widen the result.
  Value map(Fn fn, Values inputs);
  Value add(Value a, Value b) { return map(Fn::add, {a, b}); }
  Value sub(Value a, Value b) { return map(Fn::sub, {a, b}); }
  Value mul(Value a, Value b) { return map(Fn::mul, {a, b}); }
  Value div(Value a, Value b) { return map(Fn::div, {a, b}); }
  Value select(Value condition, Value yes, Value no) { return map(Fn::select, {condition, yes, no}); }
  Value convert(Value x, DType type);
  Value bitcast(Value x, DType type);

  Value reshape(Value x, const Dims& dims);
  Value unsqueeze(Value x, std::int64_t axis);
  Value squeeze(Value x, std::int64_t axis);
  Value transpose(Value x, const Ints& permutation);
  Value swap_axes(Value x, std::int64_t first, std::int64_t second);
  /// Adds leading axes as needed.
  Value broadcast(Value x, const Dims& dims);
  /// `size` elements from `start`, which must all be in bounds.
  Value slice(Value x, std::int64_t axis, Expr start, Expr size, std::int64_t step = 1);
  /// With zeros if `value` is null.
  Value pad(Value x, const Dims& before, const Dims& after, Value value = nullptr);
  Value concat(Values inputs, std::int64_t axis);
  Value gather(Value x, Value indices, std::int64_t axis);

  Value reduce(Fn fn, Value x, Ints axes);  ///< Keeps the axes.
  Value mean(Value x, const Ints& axes);    ///< Keeps the axes.
  Value matmul(Value a, Value b);           ///< As numpy.matmul.
  Value softmax(Value x, std::int64_t axis);

  /// The dimensions that NumPy broadcasts two shapes to.
  Dims broadcast_dims(const Dims& a, const Dims& b);
  /// Each throws if the relation can never hold, and has it checked at run time unless it always does.
  void require_equal(Expr a, Expr b, const std::string& what);
  void require_at_most(Expr a, Expr b, const std::string& what);

 private:
  void require(ir::Requirement requirement);

  ir::Module& module_;
  std::string origin_;
};

/// `axis` counted from the front. Throws invalid_model if it is out of range.
std::int64_t normalize_axis(std::int64_t axis, std::int64_t rank);

/// first, first + 1, ..., last - 1.
Ints axis_range(std::int64_t first, std::int64_t last);

}  // namespace gk::ops
