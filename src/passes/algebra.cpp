// Identities of arithmetic. But for pow, none changes how a result is rounded: it may go on to be truncated
// or compared. The sign of a zero is not kept.
#include <algorithm>
#include <cmath>
#include <optional>

#include "ops/fold.h"
#include "ops/narrow.h"
#include "passes/axes.h"
#include "passes/rules.h"
#include "passes/terms.h"

namespace gk::passes {
namespace {

using ops::known_scalar;

bool is_power_of_two(double value) {
  int exponent = 0;
  return std::abs(std::frexp(value, &exponent)) == 0.5 && std::abs(exponent) < 32;
}

Value expand_power(Builder& builder, Value x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return builder.mul(x, x);
  if (exponent == 3) return builder.mul(builder.mul(x, x), x);
  if (exponent == 4) return expand_power(builder, builder.mul(x, x), 2);
  if (!is_float(x->dtype())) return nullptr;
  if (exponent == 0.5) return builder.map(Fn::sqrt, {x});
  if (exponent == -0.5) return builder.map(Fn::rsqrt, {x});
  if (exponent == -1 || exponent == -2) {
    return builder.div(builder.scalar_like(x, 1), expand_power(builder, x, -exponent));
  }
  return nullptr;
}

Value simplify_logic(Fn fn, Value x, Value constant, bool truth) {
  if (fn == Fn::bit_and) return truth ? x : constant;
  if (fn == Fn::bit_or) return truth ? constant : x;
  return fn == Fn::equal && truth ? x : nullptr;
}

Value merge_scales(Builder& builder, Value x, double outer) {
  if (!is_float(x->dtype()) || !x->used_once()) return nullptr;
  const auto inner = with_scalar(x, Fn::mul);
  if (!inner || (!is_power_of_two(inner->scalar) && !is_power_of_two(outer))) return nullptr;
  const double scale = inner->scalar * outer;
  return std::isnormal(static_cast<float>(scale)) ? scaled(builder, inner->operand, scale) : nullptr;
}

/// A long vector is a weight: it holds one value only in an untrained model, which should compile to the same
/// kernels as a trained one.
std::optional<double> short_scalar(Value value) {
  constexpr std::int64_t kMaxElements = 32;
  while (is_view(value->op)) value = value->inputs[0];
  return value->is(Op::constant) && value->literal.size() <= kMaxElements ? known_scalar(value)
                                                                          : std::nullopt;
}

/// fn(x, constant), where the constant has one value.
Value simplify_with_constant(Builder& builder, Fn fn, Value x, Value constant) {
  const std::optional<double> known = short_scalar(constant);
  if (!known) return nullptr;
  const double c = *known;
  if (x->dtype() == DType::boolean) return simplify_logic(fn, x, constant, c != 0);
  const bool real = is_float(x->dtype());
  switch (fn) {
    case Fn::add:
    case Fn::sub: return c == 0 ? x : nullptr;
    case Fn::mul: return c == 1 ? x : merge_scales(builder, x, c);
    case Fn::div: return c == 1 || (real && is_power_of_two(c)) ? scaled(builder, x, 1 / c) : nullptr;
    case Fn::pow: return expand_power(builder, x, c);
    case Fn::max: return real && c == 0 ? builder.map(Fn::relu, {x}) : nullptr;
    default: return nullptr;
  }
}

Value simplify_select(Builder& builder, Value condition, Value yes, Value no) {
  if (yes == no) return yes;
  if (const auto truth = known_scalar(condition)) return *truth != 0 ? yes : no;
  if (condition->is(Fn::bit_not)) return builder.select(condition->inputs[0], no, yes);
  if (yes->dtype() == DType::boolean && known_scalar(no) == 0.0)
    return builder.map(Fn::bit_and, {condition, yes});
  return nullptr;
}

Value simplify_map(Builder& builder, Value value) {
  const Fn fn = value->attributes.fn();
  const Values& operands = value->inputs;
  // A map that is stored wider than its operands would lose that in a rewrite that makes new maps.
  const bool reads_half = std::ranges::any_of(operands, [](Value x) { return is_half(x->dtype()); });
  if (reads_half && value->dtype() == DType::f32) return nullptr;

  if (fn == Fn::select) return simplify_select(builder, operands[0], operands[1], operands[2]);
  if (arity(fn) == 1) {
    if (!operands[0]->is(fn)) return nullptr;
    if (fn == Fn::neg || fn == Fn::bit_not) return operands[0]->inputs[0];
    return fn == Fn::relu || fn == Fn::abs ? operands[0] : nullptr;
  }
  if (const Value simpler = simplify_with_constant(builder, fn, operands[0], operands[1])) return simpler;
  return is_commutative(fn) ? simplify_with_constant(builder, fn, operands[1], operands[0]) : nullptr;
}

/// Whether `to` holds every value of `from`, and passes it on to any third type as `from` would.
bool is_lossless(DType from, DType to) {
  if (is_coded(from) || is_coded(to)) return false;
  if (from == DType::boolean) return true;
  if (is_float(from) != is_float(to) || to == DType::boolean) return false;
  return bits_of(to) > bits_of(from) && (is_signed(to) || !is_signed(from));
}

Value simplify_convert(Builder& builder, Value value) {
  const Value x = value->inputs[0];
  if (x->dtype() == value->dtype()) return x;
  if (!x->is(Op::convert) || !is_lossless(x->inputs[0]->dtype(), x->dtype())) return nullptr;
  return builder.convert(x->inputs[0], value->dtype());
}

Value simplify_matmul(Builder& builder, Value value) {
  const Value a = value->inputs[0];
  const Value b = value->inputs[1];
  // An outer product, as of positions and frequencies.
  if (a->dim(-1) == 1 && b->dim(-2) == 1 && !ops::is_narrow_product(*value)) {
    ir::Attributes attributes = value->attributes;
    attributes.set({"fn", Fn::mul});
    return builder.make(Op::map, {builder.broadcast(a, value->dims()), builder.broadcast(b, value->dims())},
                        attributes);
  }
  const Dims matrix{b->dim(-2), b->dim(-1)};
  const Value shared = unbroadcast(b);
  if (b->rank() > 2 && shared != b && shared->elements() == product(matrix) && shared->dim(-1) == matrix[1] &&
      shared->dim(-2) == matrix[0]) {
    return builder.remake(*value, {a, builder.reshape(shared, matrix)});
  }
  return nullptr;
}

}  // namespace

Value simplify_algebra(Builder& builder, Value value) {
  switch (value->op) {
    case Op::map: return simplify_map(builder, value);
    case Op::convert: return simplify_convert(builder, value);
    case Op::matmul: return simplify_matmul(builder, value);
    case Op::reduce: return value->inputs[0]->dims() == value->dims() ? value->inputs[0] : nullptr;
    default: return nullptr;
  }
}

}  // namespace gk::passes
