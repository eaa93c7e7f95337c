// Finds the narrow products in a model that arrived quantized. Importers spell them out in floats.
#include <algorithm>
#include <cmath>
#include <optional>

#include "ops/builders/elementwise.h"
#include "ops/builders/quantization.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"
#include "ops/narrow.h"
#include "passes/axes.h"
#include "passes/dequantized.h"
#include "passes/pooling.h"
#include "passes/rules.h"
#include "passes/terms.h"
#include "passes/weights.h"

namespace gk::passes {
namespace {

/// What lies between the two 8-bit integer types.
constexpr double kSignShift = 128;

/// int8 `codes` plus 128 as uint8, if the instructions that make them can make that instead; else null.
Value as_unsigned(Builder& b, Value codes) {
  if (codes->is(Op::convert)) {
    const auto shifted = with_scalar(codes->inputs[0], Fn::add);
    const bool fits = shifted && shifted->scalar == -kSignShift && shifted->operand->is(Fn::round);
    return fits ? b.convert(shifted->operand, DType::u8) : nullptr;
  }
  if (const auto pool = as_max_pool(codes)) {
    const Value input = as_unsigned(b, pool->input);
    return input == nullptr ? nullptr : pool->apply(b, input);
  }
  if (!is_view(codes->op) && !codes->is(Op::concat)) return nullptr;
  Values operands;
  for (const Value operand : codes->inputs) {
    if (operands.emplace_back(as_unsigned(b, operand)) == nullptr) return nullptr;
  }
  return b.remake(*codes, operands);
}

/// With a zero point of 0, padding needs no copy.
Value drop_lowest_zero_point(Builder& b, Value value) {
  const auto centered = with_scalar(value, Fn::sub);
  if (!centered || centered->scalar != -kSignShift || !centered->operand->is(Op::convert)) return nullptr;
  const Value codes = centered->operand->inputs[0];
  const Value shifted = codes->dtype() == DType::i8 ? as_unsigned(b, codes) : nullptr;
  return shifted == nullptr ? nullptr : b.convert(shifted, value->dtype());
}

bool is_zero(Value value) {
  if (value == nullptr) return true;
  const std::optional<Tensor> known = ops::known_tensor(value);
  return known && std::ranges::all_of(known->to_doubles(), [](double element) { return element == 0; });
}

/// Whether the scalar is one of the values of `type`.
bool is_code(Value scalar, DType type) {
  const std::optional<double> known = ops::known_scalar(scalar);
  while (is_view(scalar->op)) scalar = scalar->inputs[0];
  if (!known) return scalar->is(Op::convert) && scalar->inputs[0]->dtype() == type;
  return *known == std::round(*known) && *known <= max_value(type) && *known >= max_value(type) - 255;
}

/// Builds the 8-bit form of one product.
class Narrower {
 public:
  Narrower(Builder& builder, Value product, const Dequantized& x, const Dequantized& w)
      : b_(builder), product_(product), attributes_(product->attributes), x_(x), w_(w) {
    attributes_.set({"type", DType::f32});
  }

  Value build() {
    if (!has_outer_parameters()) return nullptr;
    if (w_.codes->dtype() == DType::u8) make_weights_signed();
    if (is_zero(x_.zero)) x_.zero = nullptr;
    if (is_zero(w_.zero)) w_.zero = nullptr;
    if (!ops::are_8bit_factors(x_.codes->dtype(), w_.codes->dtype())) return nullptr;
    if (is_conv() && w_.zero != nullptr && attributes_.integer("groups") > 1) return nullptr;
    if (is_float(x_.codes->dtype()) && (x_.zero != nullptr || w_.zero != nullptr)) return nullptr;
    if (is_conv() && x_.zero != nullptr && !pad_with_zero_point()) return nullptr;

    Value sums = centered_product(w_.codes);
    if (w_.zero != nullptr) sums = b_.sub(sums, b_.mul(input_sums(), by_output(w_.zero)));
    if (w_.scale == nullptr) return x_.scale == nullptr ? sums : b_.mul(sums, x_.scale);
    return b_.mul(sums, x_.scale == nullptr ? by_output(w_.scale) : b_.mul(by_output(w_.scale), x_.scale));
  }

 private:
  bool is_conv() const { return product_->is(Op::conv); }

  /// Whether no scale or zero point varies along what is summed, and the sums fit.
  bool has_outer_parameters() const {
    const std::int64_t axis = is_conv() ? 0 : 1;
    const auto suits_input = [&](Value p) {
      return p == nullptr || p->rank() == 0 || (!is_conv() && p->dim(-1) == 1);
    };
    const auto suits_weights = [&](Value p) {
      return p == nullptr || p->rank() == 0 || p->dim(axis) == p->elements();
    };
    const Expr depth = floor_div(w_.codes->elements(), w_.codes->dim(axis));
    return suits_input(x_.scale) && suits_input(x_.zero) && suits_weights(w_.scale) &&
           suits_weights(w_.zero) && depth.value() <= ops::max_8bit_depth;
  }

  void make_weights_signed() {
    const auto lowered = [&](Value value) { return ops::map_scalar(b_, Fn::sub, value, kSignShift); };
    w_.codes = b_.convert(lowered(b_.convert(w_.codes, DType::f32)), DType::i8);
    w_.zero = lowered(w_.zero != nullptr ? w_.zero : b_.scalar(DType::f32, 0));
  }

  bool pad_with_zero_point() {
    const auto take = [&](const char* side) {
      Dims amounts = attributes_.dims(side);
      attributes_.set({side, Dims(amounts.size(), 0)});
      amounts.insert(amounts.begin(), 2, 0);
      return amounts;
    };
    const Dims before = take("before");
    const Dims after = take("after");
    if (before == after && before == Dims(before.size(), 0)) return true;
    if (!is_code(x_.zero, x_.codes->dtype())) return false;
    x_.codes = b_.pad(x_.codes, before, after, b_.convert(x_.zero, x_.codes->dtype()));
    return true;
  }

  Value by_output(Value vector) {
    vector = b_.reshape(vector, {vector->elements()});
    return ops::along_axis(b_, vector, is_conv() ? 1 : -1, product_->rank());
  }

  /// Of the input less its zero point, and int8 weights.
  Value centered_product(Value weights) {
    const Value sums = b_.make(product_->op, {x_.codes, weights}, attributes_);
    if (x_.zero == nullptr) return sums;
    const Ints depth_axes = is_conv() ? ops::axis_range(1, weights->rank()) : Ints{0};
    const Value totals = b_.reduce(Fn::add, b_.convert(weights, DType::f32), depth_axes);
    return b_.sub(sums, b_.mul(by_output(totals), x_.zero));
  }

  /// What a product with weights of 1 would give.
  Value input_sums() {
    if (!is_conv()) return b_.reduce(Fn::add, ops::centered(b_, x_.codes, x_.zero), {product_->rank() - 1});
    Dims dims = w_.codes->dims();
    dims[0] = 1;
    return centered_product(b_.full(dims, DType::i8, 1));
  }

  Builder& b_;
  Value product_;
  ir::Attributes attributes_;
  Dequantized x_;
  Dequantized w_;
};

bool is_layer(Value value, Weights& weights) {
  return (value->is(Op::conv) || (value->is(Op::matmul) && value->inputs[1]->rank() == 2)) &&
         !ops::is_narrow_product(*value) && compute_type(value->dtype()) == DType::f32 &&
         weights.contains(value->inputs[1]) && value->inputs[1]->elements() != 0;
}

Value narrow_layer(Builder& b, Value product) {
  if (const auto w = as_dequantized(b, product->inputs[1])) {
    const auto x = as_dequantized(b, product->inputs[0]);
    return x ? Narrower(b, product, *x, *w).build() : nullptr;
  }
  const auto w = product->is(Op::matmul) ? as_int4_weights(b, product->inputs[1]) : std::nullopt;
  return w ? ops::int4_matmul(b, product->inputs[0], *w, product->dtype()) : nullptr;
}

/// An exact int32 product comes as a sum over stretches (ops::integer_matmul). Where it is only wanted as a
/// float, one product will do.
Value join_stretches(Builder& b, Value value) {
  if (!value->is(Op::convert) || !is_float(value->dtype()) || value->dtype() == DType::f64) return nullptr;
  Value sum = value->inputs[0];
  if (sum->dtype() != DType::i32 || !sum->is(Fn::add)) return nullptr;
  Values parts;
  for (; sum->is(Fn::add); sum = sum->inputs[0]) parts.push_back(sum->inputs[1]);
  parts.push_back(sum);
  std::ranges::reverse(parts);
  for (Value& part : parts) {
    if (!part->is(Op::convert)) return nullptr;
    part = part->inputs[0];
    const bool is_product = part->is(Op::matmul) || part->is(Op::conv);
    if (!is_product || part->op != parts[0]->op || part->attributes != parts[0]->attributes) return nullptr;
  }

  const auto whole = [&](std::size_t side, std::int64_t axis) -> Value {
    const Value first = parts[0]->inputs[side];
    if (!first->is(Op::slice)) return nullptr;
    Expr start = 0;
    for (const Value part : parts) {
      const Value piece = part->inputs[side];
      if (!piece->is(Op::slice) || piece->inputs != first->inputs) return nullptr;
      const Stride stride = strides_of(piece)[axis];
      if (piece->attributes.ints("axes") != Ints{axis} || stride.start != start || stride.step != 1)
        return nullptr;
      start = start + stride.size;
    }
    const auto integers = as_dequantized(b, first->inputs[0]);
    const bool fits = integers && integers->scale == nullptr && !is_float(integers->codes->dtype());
    return fits && start == first->inputs[0]->dim(axis) ? first->inputs[0] : nullptr;
  };
  const bool is_conv = parts[0]->is(Op::conv);
  const Value x = whole(0, is_conv ? 1 : parts[0]->rank() - 1);
  const Value y = whole(1, is_conv ? 1 : parts[0]->inputs[1]->rank() - 2);
  return x != nullptr && y != nullptr ? b.remake(*parts[0], {x, y}) : nullptr;
}

}  // namespace

bool recognize_narrow_products(ir::Module& module) {
  const auto widens_codes = [](Value value) {
    return value->is(Op::convert) && size_of(value->inputs[0]->dtype()) == 1 &&
           value->inputs[0]->dtype() != DType::boolean && is_float(value->dtype());
  };
  if (std::ranges::none_of(module.added_since(0), widens_codes)) return false;
  const bool joined = simplify(module, join_stretches);
  Weights weights(module);
  const auto rule = [&](Builder& b, Value value) {
    if (weights.contains(value)) return Value{};
    return is_layer(value, weights) ? narrow_layer(b, value) : drop_lowest_zero_point(b, value);
  };
  return simplify(module, rule) || joined;
}

}  // namespace gk::passes
