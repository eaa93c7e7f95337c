#include "quantize/activations.h"

#include <algorithm>
#include <optional>

#include "ops/builders/elementwise.h"
#include "ops/builders/quantization.h"
#include "ops/fold.h"
#include "passes/axes.h"
#include "passes/pooling.h"
#include "passes/weights.h"

namespace gk::quantize {
namespace {

class Encoder {
 public:
  Encoder(Builder& builder, std::int64_t axis, DType type)
      : builder_(builder), weights_(builder.module()), axis_(axis), type_(type) {}

  /// `factor` and `zero`, which may be null, are vectors.
  Value encode(Value x, Value factor, Value zero, bool is_last_use) {
    if (is_last_use && is_float_convert(x) && x->inputs[0]->used_once())
      return encode(x->inputs[0], factor, zero, true);
    if (is_last_use && x->is(Op::concat) && x->attributes.integer("axis") == axis_ && has_fixed_pieces(x))
      return encode_pieces(x, factor, zero);
    // Kernels compare no fp8 values.
    if (const auto pool =
            is_last_use && axis_ == 1 && !is_float(type_) ? passes::as_max_pool(x) : std::nullopt)
      return pool->apply(builder_, encode(pool->input, factor, zero, pool->input->used_once()));

    // The conversion clips at 0 anyway.
    if (is_last_use && x->is(Fn::relu) && type_ == DType::u8 && zero == nullptr)
      return encode(x->inputs[0], factor, zero, x->inputs[0]->used_once());
    factor = along(builder_, factor, x, axis_);
    Value scaled = is_last_use && absorbs(x) ? times(x, factor) : builder_.mul(wide(x), factor);
    if (zero != nullptr) scaled = plus(scaled, along(builder_, zero, x, axis_));
    return ops::round_to_quantized(builder_, scaled, nullptr, type_);
  }

 private:
  static bool is_float_convert(Value x) {
    return x->is(Op::convert) && compute_type(x->inputs[0]->dtype()) == DType::f32;
  }

  bool has_fixed_pieces(Value concat) const {
    return std::ranges::all_of(concat->inputs, [&](Value piece) { return piece->dim(axis_).is_constant(); });
  }

  Value encode_pieces(Value concat, Value factor, Value zero) {
    Values pieces;
    Expr start = 0;
    for (const Value piece : concat->inputs) {
      const auto part = [&](Value vector) {
        return vector == nullptr ? nullptr : builder_.slice(vector, 0, start, piece->dim(axis_));
      };
      pieces.push_back(encode(piece, part(factor), part(zero), piece->used_once()));
      start = start + piece->dim(axis_);
    }
    return builder_.concat(pieces, axis_);
  }

  Value wide(Value x) { return builder_.convert(x, DType::f32); }

  /// Whether a positive factor for each channel can be folded into `x` at no cost in a run.
  bool absorbs(Value x) {
    const auto inner = [&](Value operand) { return operand->used_once() && absorbs(operand); };
    if (x->is(Fn::relu) || is_float_convert(x)) return inner(x->inputs[0]);
    const auto step = weights_.per_channel(x, axis_);
    if (x->is(Fn::mul)) return step.has_value();
    if (!x->is(Fn::add)) return false;
    if (step) return inner(step->operand);
    return std::ranges::all_of(x->inputs, [&](Value term) { return is_decoded(term) || inner(term); });
  }

  /// Each reader of such a value can scale the stored tensor for itself.
  bool is_decoded(Value x) {
    return x->is(Fn::mul) && x->inputs[0]->is(Op::convert) &&
           size_of(x->inputs[0]->inputs[0]->dtype()) == 1 && absorbs(x);
  }

  Value times(Value x, Value factor) {
    if (x->is(Op::convert)) return times(x->inputs[0], factor);
    if (x->is(Fn::relu)) return builder_.map(Fn::relu, {times(x->inputs[0], factor)});
    const auto step = weights_.per_channel(x, axis_);
    if (!step) return builder_.add(times(x->inputs[0], factor), times(x->inputs[1], factor));
    const Value vector = builder_.mul(wide(step->vector), factor);
    return x->is(Fn::mul) ? builder_.mul(wide(step->operand), vector)
                          : builder_.add(times(step->operand, factor), vector);
  }

  Value plus(Value x, Value shift) {
    const auto step = x->is(Fn::add) ? weights_.per_channel(x, axis_) : std::nullopt;
    return step ? builder_.add(step->operand, builder_.add(step->vector, shift)) : builder_.add(x, shift);
  }

  Builder& builder_;
  passes::Weights weights_;
  std::int64_t axis_;
  DType type_;
};

/// Converts before any view, where the attention's kernel can do it.
Value encode_attention(Builder& builder, Value x, double factor, DType type) {
  if (x->is(Op::attention)) {
    const Value scaled = ops::map_scalar(builder, Fn::mul, builder.convert(x, DType::f32), factor);
    return ops::round_to_quantized(builder, scaled, nullptr, type);
  }
  ir::Attributes attributes = x->attributes;
  attributes.erase("type");
  return builder.make(x->op, {encode_attention(builder, x->inputs[0], factor, type)}, attributes);
}

}  // namespace

bool shows_attention(Value x) {
  while ((x->is(Op::reshape) || x->is(Op::transpose)) && x->inputs[0]->used_once()) x = x->inputs[0];
  return x->is(Op::attention);
}

Value vector_constant(Builder& builder, const std::vector<double>& values) {
  return builder.constant(Tensor::of_doubles(DType::f32, {std::ssize(values)}, values));
}

Value encode(Builder& builder, Value x, std::int64_t axis, const Encoding& encoding, bool is_last_use) {
  if (is_float(encoding.type) && is_last_use && shows_attention(x))
    return encode_attention(builder, x, 1 / encoding.step[0], encoding.type);
  std::vector<double> factors;
  for (const double step : encoding.step) factors.push_back(1 / step);
  const Value zero = encoding.zero.empty() ? nullptr : vector_constant(builder, encoding.zero);
  return Encoder(builder, axis, encoding.type)
      .encode(x, vector_constant(builder, factors), zero, is_last_use);
}

Value decode(Builder& builder, Value stored, std::int64_t axis, const Encoding& encoding) {
  return ops::dequantize(builder, stored,
                         {along(builder, vector_constant(builder, encoding.step), stored, axis)});
}

}  // namespace gk::quantize
