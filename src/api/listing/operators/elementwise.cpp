// Operators that work element by element, and reductions. None of them broadcasts, but for a lone element.
#include "ops/builders/elementwise.h"

#include <limits>
#include <numbers>

#include "api/listing/call.h"
#include "ops/builders/activation.h"
#include "ops/builders/quantization.h"
#include "ops/builders/reduction.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"
#include "ops/table.h"

namespace gk::api {
namespace {

/// The operands, with one shape.
Values aligned(const Call& c) {
  Values operands = c.all();
  Value widest = operands[0];
  for (const Value operand : operands) {
    if (widest->elements() == 1 && (operand->elements() != 1 || operand->rank() > widest->rank()))
      widest = operand;
  }
  for (Value& operand : operands) {
    if (operand->elements() == 1 && operand->dims() != widest->dims())
      operand = c.b.broadcast(c.b.reshape(operand, {}), widest->dims());
    bool fits = operand->rank() == widest->rank();
    for (std::int64_t axis = 0; fits && axis < widest->rank(); ++axis)
      fits = !provably_ne(operand->dim(axis), widest->dim(axis));
    expect(fits, "the operands must have one shape: use multibroadcast first");
    for (std::int64_t axis = 0; axis < widest->rank(); ++axis)
      c.b.require_equal(operand->dim(axis), widest->dim(axis), "the operands of an elementwise operation");
  }
  return operands;
}

/// Applies `compute` to operands of one shape and type, and gives that type. Coded types go through fp32.
Value uniformly(Call& c, Value (*compute)(Builder&, const Values&)) {
  Values operands = aligned(c);
  const DType type = operands[0]->dtype();
  for (Value& operand : operands) {
    expect(operand->dtype() == type, "the operands must have one type: use convert first");
    if (is_coded(type)) operand = c.b.convert(operand, DType::f32);
  }
  return c.b.convert(compute(c.b, operands), type);
}

template <Value (*compute)(Builder&, const Values&)>
Value uniform(Call& c) {
  return uniformly(c, compute);
}

/// Arithmetic on floats is not folded, so that a trace shows it.
Value map(Builder& b, Fn fn, const Values& operands) {
  if (!is_float(operands.back()->dtype())) return b.make(Op::map, operands, {{"fn", fn}});
  ir::Instruction instruction{
      .op = Op::map, .inputs = operands, .attributes = {{"fn", fn}}, .origin = b.origin()};
  std::vector<ir::Requirement> known;
  instruction.type = ops::infer_type(instruction, known);
  return b.module().add(std::move(instruction));
}

template <Fn fn>
Value function(Call& c) {
  return uniformly(c, [](Builder& b, const Values& x) { return map(b, fn, x); });
}

template <Fn fn>
Value logical(Call& c) {
  return uniformly(c, [](Builder& b, const Values& x) {
    Values flags;
    for (const Value operand : x) flags.push_back(b.convert(operand, DType::boolean));
    return map(b, fn, flags);
  });
}

Value greater(Builder& b, const Values& x) { return map(b, Fn::less, {x[1], x[0]}); }
Value recip(Builder& b, const Values& x) { return ops::reciprocal(b, x[0]); }
Value floor_mod(Builder& b, const Values& x) { return ops::floor_mod(b, x[0], x[1]); }
Value prelu(Builder& b, const Values& x) { return ops::prelu(b, x[0], x[1]); }
Value clip(Builder& b, const Values& x) { return ops::clip(b, x[0], x[1], x[2]); }

Value log2(Builder& b, const Values& x) {
  return ops::scaled(b, b.map(Fn::log, {ops::widen(b, x[0])}), std::numbers::log2e);
}

Value sqdiff(Builder& b, const Values& x) {
  const Value difference = b.sub(ops::widen(b, x[0]), ops::widen(b, x[1]));
  return b.mul(difference, difference);
}

Value as_real(Call& c) {
  return is_float(c[0]->dtype()) && !is_coded(c[0]->dtype()) ? c[0] : c.b.convert(c[0], DType::f32);
}

Value isinf(Call& c) {
  return ops::map_scalar(c.b, Fn::equal, c.b.map(Fn::abs, {as_real(c)}),
                         std::numeric_limits<double>::infinity());
}

Value where(Call& c) {
  const Values x = aligned(c);
  expect(x[1]->dtype() == x[2]->dtype(), "both choices must have one type: use convert first");
  return c.b.make(Op::map, {c.b.convert(x[0], DType::boolean), x[1], x[2]}, {{"fn", Fn::select}});
}

Value quantizelinear(Call& c) {
  const Values x = aligned(c);
  const DType declared = c.has("out_type") ? c.type("out_type") : DType::u8;
  return c.count() == 3 ? ops::quantize(c.b, x[0], {x[1], x[2]}, x[2]->dtype())
                        : ops::quantize(c.b, x[0], {x[1]}, declared);
}

Value dequantizelinear(Call& c) {
  const Values x = aligned(c);
  return c.b.convert(ops::dequantize(c.b, x[0], {x[1], c.count() == 3 ? x[2] : nullptr}), x[1]->dtype());
}

/// From the attribute, else from the second operand, else all.
Ints reduced_axes(Call& c) {
  if (c.has("axes")) return ops::normalize_axes(c.ints("axes"), c[0]->rank());
  if (c.count() == 1) return ops::axis_range(0, c[0]->rank());
  const std::optional<Tensor> axes = ops::known_tensor(c[1]);
  if (!axes) fail(ErrorKind::unsupported, "the axes must be a literal");
  return ops::normalize_axes(axes->to_ints(), c[0]->rank());
}

template <Fn fn>
Value reduce(Call& c) {
  return c.b.reduce(fn, c[0], reduced_axes(c));
}

template <Fn fn>
Value reduce_flags(Call& c) {
  const Value flags = c.b.convert(c.b.convert(c[0], DType::boolean), DType::i32);
  return c.b.convert(c.b.reduce(fn, flags, reduced_axes(c)), c[0]->dtype());
}

template <Fn fn>
Value arg_extreme(Call& c) {
  return ops::arg_extreme(c.b, fn, c[0], c.axis(), c.flag("select_last_index"));
}

Value prefix_scan_sum(Call& c) {
  return ops::cumulative(c.b, Fn::add, c[0], c.axis(), c.flag("exclusive"), c.flag("reverse"));
}

}  // namespace

std::vector<Definition> elementwise_operators() {
  constexpr const char* kAxes = "{axes: []}";
  constexpr const char* kExtreme = "{axis: 0, select_last_index: false}";
  return {
      {"abs", 1, 1, function<Fn::abs>},
      {"acos", 1, 1, function<Fn::acos>},
      {"acosh", 1, 1, function<Fn::acosh>},
      {"add", 2, 2, function<Fn::add>},
      {"argmax", 1, 1, arg_extreme<Fn::max>, kExtreme},
      {"argmin", 1, 1, arg_extreme<Fn::min>, kExtreme},
      {"asin", 1, 1, function<Fn::asin>},
      {"asinh", 1, 1, function<Fn::asinh>},
      {"atan", 1, 1, function<Fn::atan>},
      {"atanh", 1, 1, function<Fn::atanh>},
      {"bit_cast", 1, 1, [](Call& c) { return c.b.bitcast(c[0], c.type("target_type")); },
       "{target_type: null}"},
      {"bitwise_and", 2, 2, function<Fn::bit_and>},
      {"ceil", 1, 1, function<Fn::ceil>},
      {"clip", 3, 3, uniform<clip>},
      {"convert", 1, 1, [](Call& c) { return c.b.convert(c[0], c.type("target_type")); }, "{target_type: 3}"},
      {"cos", 1, 1, function<Fn::cos>},
      {"cosh", 1, 1, function<Fn::cosh>},
      {"dequantizelinear", 2, 3, dequantizelinear},
      {"div", 2, 2, function<Fn::div>},
      {"elu", 1, 1, [](Call& c) { return ops::exponential_linear(c.b, c[0], c.real("alpha")); },
       "{alpha: 1.0}"},
      {"equal", 2, 2, function<Fn::equal>},
      {"erf", 1, 1, function<Fn::erf>},
      {"exp", 1, 1, function<Fn::exp>},
      {"floor", 1, 1, function<Fn::floor>},
      {"fmod", 2, 2, function<Fn::rem>},
      {"greater", 2, 2, uniform<greater>},
      {"isinf", 1, 1, isinf},
      {"isnan", 1, 1, [](Call& c) { return c.b.map(Fn::is_nan, {as_real(c)}); }},
      {"leaky_relu", 1, 1, [](Call& c) { return ops::leaky_relu(c.b, c[0], c.real("alpha")); },
       "{alpha: 0.01}"},
      {"less", 2, 2, function<Fn::less>},
      {"log", 1, 1, function<Fn::log>},
      {"log2", 1, 1, uniform<log2>},
      {"logical_and", 2, 2, logical<Fn::bit_and>},
      {"logical_or", 2, 2, logical<Fn::bit_or>},
      {"logical_xor", 2, 2, logical<Fn::bit_xor>},
      {"logsoftmax", 1, 1, [](Call& c) { return ops::log_softmax(c.b, c[0], c.axis()); }, "{axis: 1}"},
      {"max", 2, 2, function<Fn::max>},
      {"min", 2, 2, function<Fn::min>},
      {"mod", 2, 2, uniform<floor_mod>},
      {"mul", 2, 2, function<Fn::mul>},
      {"nearbyint", 1, 1, function<Fn::round>},
      {"neg", 1, 1, function<Fn::neg>},
      {"not", 1, 1, logical<Fn::bit_not>},
      {"pow", 2, 2, function<Fn::pow>},
      {"prefix_scan_sum", 1, 1, prefix_scan_sum, "{axis: 0, exclusive: false, reverse: false}"},
      {"prelu", 2, 2, uniform<prelu>},
      {"quantizelinear", 2, 3, quantizelinear, "{out_type: null}"},
      {"recip", 1, 1, uniform<recip>},
      {"reduce_all", 1, 2, reduce_flags<Fn::min>, kAxes},
      {"reduce_any", 1, 2, reduce_flags<Fn::max>, kAxes},
      {"reduce_max", 1, 2, reduce<Fn::max>, kAxes},
      {"reduce_mean", 1, 2, [](Call& c) { return c.b.mean(c[0], reduced_axes(c)); }, kAxes},
      {"reduce_min", 1, 2, reduce<Fn::min>, kAxes},
      {"reduce_prod", 1, 2, reduce<Fn::mul>, kAxes},
      {"reduce_sum", 1, 2, reduce<Fn::add>, kAxes},
      {"relu", 1, 1, function<Fn::relu>},
      {"rsqrt", 1, 1, function<Fn::rsqrt>},
      {"sigmoid", 1, 1, function<Fn::sigmoid>},
      {"sign", 1, 1, function<Fn::sign>},
      {"sin", 1, 1, function<Fn::sin>},
      {"sinh", 1, 1, function<Fn::sinh>},
      {"softmax", 1, 1, [](Call& c) { return c.b.softmax(c[0], c.axis()); }, "{axis: 1}"},
      {"sqdiff", 2, 2, uniform<sqdiff>},
      {"sqrt", 1, 1, function<Fn::sqrt>},
      {"sub", 2, 2, function<Fn::sub>},
      {"tan", 1, 1, function<Fn::tan>},
      {"tanh", 1, 1, function<Fn::tanh>},
      {"where", 3, 3, where},
  };
}

}  // namespace gk::api
