#include <optional>

#include "ops/fold.h"
#include "passes/axes.h"
#include "passes/rules.h"
#include "passes/statistics.h"
#include "passes/terms.h"

namespace gk::passes {
namespace {

const Ints& axes_of(Value reduce) { return reduce->attributes.ints("axes"); }
Value reduced(Value reduce) { return skip_float_converts(reduce->inputs[0]); }

/// Whether `spread`, which is computed from `reduce`, gives each element the statistic of its own row.
bool lines_up(Value spread, Value reduce) {
  return unbroadcast(skip_float_converts(spread))->dims() == reduce->dims();
}

/// The reduction whose result `spread` repeats over the reduced axes, or null.
Value spread_reduction(Value spread, Fn fn) {
  const Value reduce = skip_wrapping(spread);
  return reduce->is(Op::reduce) && reduce->attributes.fn() == fn && lines_up(spread, reduce) ? reduce
                                                                                             : nullptr;
}

Value square_root_of(Value value) {
  value = skip_wrapping(value);
  return value->is(Fn::sqrt) ? value->inputs[0] : nullptr;
}

/// The x in 1 / x, or null.
Value reciprocal_of(Value value) {
  value = skip_wrapping(value);
  return value->is(Fn::div) && ops::known_scalar(value->inputs[0]) == 1.0 ? value->inputs[1] : nullptr;
}

/// The x in x * x, or null.
Value squared(Value value) { return is_square(value) ? skip_float_converts(value->inputs[0]) : nullptr; }

/// The x in x - mean(x) over these axes, or null.
Value centered(Value value, const Ints& axes) {
  value = skip_float_converts(value);
  if (!value->is(Fn::sub)) return nullptr;
  const Value x = skip_float_converts(value->inputs[0]);
  const Value sum = averaged_sum(value->inputs[1]);
  const bool fits =
      sum != nullptr && reduced(sum) == x && axes_of(sum) == axes && lines_up(value->inputs[1], sum);
  return fits ? x : nullptr;
}

/// mean(x * x) + epsilon, less mean(x)^2 if `about_mean`.
struct Variance {
  Value x = nullptr;
  Value sum = nullptr;
  double epsilon = 0;
  bool about_mean = false;
};

std::optional<Variance> as_variance(Value value) {
  Variance variance;
  value = skip_wrapping(value);
  if (const auto sum = with_scalar(value, Fn::add)) {
    variance.epsilon = sum->scalar;
    value = skip_wrapping(sum->operand);
  }
  if (value->is(Fn::relu)) value = value->inputs[0];
  variance.about_mean = value->is(Fn::sub);
  variance.sum = averaged_sum(variance.about_mean ? value->inputs[0] : value);
  if (variance.sum == nullptr) return std::nullopt;
  variance.x = squared(reduced(variance.sum));
  if (variance.x == nullptr) return std::nullopt;
  if (!variance.about_mean) return variance;

  const Value mean = squared(value->inputs[1]);
  const Value sum = mean == nullptr ? nullptr : averaged_sum(mean);
  if (sum == nullptr || reduced(sum) != variance.x || axes_of(sum) != axes_of(variance.sum))
    return std::nullopt;
  return variance;
}

/// `rest` / sqrt(`radicand`), if one of its factors is normalised by that.
Value make_norm(Builder& builder, Product rest, Value spread, Value radicand) {
  const auto variance = as_variance(radicand);
  if (!variance || !lines_up(spread, variance->sum)) return nullptr;
  const Ints& axes = axes_of(variance->sum);
  for (const Value factor : rest.factors) {
    const Value uncentered = centered(factor, axes);
    if ((variance->about_mean ? uncentered : skip_float_converts(factor)) != variance->x) continue;
    rest.cancel(factor);
    const bool center = uncentered != nullptr;
    const Value x = center ? uncentered : variance->x;
    return rest.times(
        builder,
        builder.make(Op::norm, {x}, {{"axes", axes}, {"epsilon", variance->epsilon}, {"center", center}}));
  }
  return nullptr;
}

/// `rest` / `spread`, if that is the sum of one of its factors, an exponential.
Value make_softmax(Builder& builder, Product rest, Value spread, Value denominator) {
  const Value sum = skip_wrapping(denominator);
  if (!sum->is(Op::reduce) || sum->attributes.fn() != Fn::add || !lines_up(spread, sum)) return nullptr;
  if (axes_of(sum).size() != 1 || !reduced(sum)->is(Fn::exp) || !rest.cancel(reduced(sum))) return nullptr;
  Value x = reduced(sum)->inputs[0];
  if (x->is(Fn::sub)) {
    const Value largest = spread_reduction(x->inputs[1], Fn::max);
    if (largest != nullptr && largest->inputs[0] == x->inputs[0] && axes_of(largest) == axes_of(sum))
      x = x->inputs[0];
  }
  return rest.times(builder, builder.softmax(x, axes_of(sum)[0]));
}

/// `rest` / `denominator`, which reaches the product as `spread`.
Value recognize_quotient(Builder& builder, const Product& rest, Value spread, Value denominator) {
  if (const Value radicand = square_root_of(denominator)) return make_norm(builder, rest, spread, radicand);
  return make_softmax(builder, rest, spread, denominator);
}

Value recognize_factor(Builder& builder, Product rest, Value factor) {
  rest.cancel(factor);
  const Value core = skip_wrapping(factor);
  if (core->is(Fn::rsqrt)) return make_norm(builder, rest, factor, core->inputs[0]);
  const Value denominator = reciprocal_of(core);
  return denominator == nullptr ? nullptr : recognize_quotient(builder, rest, factor, denominator);
}

Value recognize_product(Builder& builder, Value value) {
  const Product product = Product::of(value);
  for (const Value factor : product.factors) {
    if (const Value found = recognize_factor(builder, product, factor)) return found;
  }
  for (std::ptrdiff_t i = 0; i < std::ssize(product.divisors); ++i) {
    Product rest = product;
    rest.divisors.erase(rest.divisors.begin() + i);
    const Value divisor = product.divisors[i];
    if (const Value found = recognize_quotient(builder, rest, divisor, divisor)) return found;
  }
  return nullptr;
}

/// A norm of each row of [n, groups, ...] that is reshaped to [n, channels, space...].
Value recognize_groups(Builder& builder, Value reshape) {
  const Value norm = reshape->inputs[0];
  if (!norm->is(Op::norm) || !norm->used_once() || norm->attributes.has("groups")) return nullptr;
  if (!norm->attributes.flag("center") || norm->rank() < 3 || reshape->rank() < 3) return nullptr;
  if (axes_of(norm) != ops::axis_range(2, norm->rank()) || norm->dim(0) != reshape->dim(0)) return nullptr;
  const std::int64_t groups = norm->dim(1).constant().value_or(0);
  const std::int64_t channels = reshape->dim(1).constant().value_or(0);
  if (groups == 0 || channels < groups || channels % groups != 0) return nullptr;
  // With one channel in each group, only a way back to the original shape tells this from a layer norm.
  const Value rows = norm->inputs[0];
  if (channels == groups && !(rows->is(Op::reshape) && rows->inputs[0]->dims() == reshape->dims()))
    return nullptr;

  ir::Attributes attributes = norm->attributes;
  attributes.set({"axes", ops::axis_range(1, reshape->rank())});
  attributes.set({"groups", groups});
  return builder.make(Op::norm, {builder.reshape(rows, reshape->dims())}, attributes);
}

}  // namespace

Value recognize_normalization(Builder& builder, Value value) {
  if (!is_float(value->dtype())) return nullptr;
  if (value->is(Op::reshape)) return recognize_groups(builder, value);
  return value->is(Fn::mul) || value->is(Fn::div) ? recognize_product(builder, value) : nullptr;
}

}  // namespace gk::passes
