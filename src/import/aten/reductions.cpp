// Reductions, running reductions and softmax.
#include <cmath>

#include "import/aten/node.h"
#include "ops/builders/activation.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/reduction.h"
#include "ops/builders/shape.h"

namespace gk::aten {
namespace {

using ops::Reduction;

/// None, or none listed, means all.
Ints reduced_axes(const Node& n, Value x) {
  const Ints axes = n.ints("dim");
  return axes.empty() ? ops::axis_range(0, x->rank()) : ops::normalize_axes(axes, x->rank());
}

Value input(Node& n) { return n.b.convert(n.with_axes(), n.type()); }

template <Reduction reduction>
Value reduce(Node& n) {
  Value x = input(n);
  return ops::reduce(n.b, reduction, x, reduced_axes(n, x));
}

template <Reduction reduction>
Value reduce_truths(Node& n) {
  Value x = n.b.convert(n.with_axes(), DType::boolean);
  const bool lists_none = n.has("dim") && n.ints("dim").empty();
  return lists_none ? x : ops::reduce(n.b, reduction, x, reduced_axes(n, x));
}

template <Fn fn>
Value position_of_extreme(Node& n) {
  if (!n.has("dim")) return ops::arg_extreme(n.b, fn, ops::ravel(n.b, n.tensor()), 0);
  Value x = n.with_axes();
  return ops::arg_extreme(n.b, fn, x, n.axis(x));
}

template <Fn fn, Reduction reduction>
Values extreme_and_position(Node& n) {
  Value x = n.with_axes();
  return {ops::reduce(n.b, reduction, x, {n.axis(x)}), position_of_extreme<fn>(n)};
}

Values variance_and_mean(Node& n) {
  Builder& b = n.b;
  Value x = ops::widen(b, n.with_axes());
  const Ints axes = reduced_axes(n, x);
  Value mean = b.mean(x, axes);
  Value deviations = b.sub(x, mean);
  Value squares = b.mul(deviations, deviations);
  const double correction = n.has("correction") ? n.real("correction") : 1;
  if (correction == 0) return {b.mean(squares, axes), mean};
  Expr count = 1;
  for (const std::int64_t axis : axes) count = count * x->dim(axis);
  Value freedom = ops::map_scalar(b, Fn::sub, b.convert(b.size_value(count), x->dtype()), correction);
  return {b.div(b.reduce(Fn::add, squares, axes), b.map(Fn::relu, {freedom})), mean};
}

Value vector_norm(Node& n) {
  Builder& b = n.b;
  Value x = input(n);
  const Ints axes = reduced_axes(n, x);
  const double order = n.real("ord");
  if (std::isinf(order)) return b.reduce(order > 0 ? Fn::max : Fn::min, b.map(Fn::abs, {x}), axes);
  if (order != 0) return ops::lp_norm(b, x, axes, order);
  return b.reduce(Fn::add, b.convert(b.convert(x, DType::boolean), DType::i64), axes);
}

template <Fn fn>
Value cumulative(Node& n) {
  return ops::cumulative(n.b, fn, input(n), n.integer("dim"));
}

/// With the position of the latest element that set or equalled each.
template <Fn fn>
Values running_extreme(Node& n) {
  Builder& b = n.b;
  Value x = n.with_axes();
  if (x->dtype() == DType::boolean) x = b.convert(x, DType::u8);
  const std::int64_t axis = n.axis(x);
  const auto scan = [&](Fn by, Value y) { return b.make(Op::scan, {y}, {{"fn", by}, {"axis", axis}}); };
  Value extremes = scan(fn, x);
  Value is_extreme = b.map(Fn::equal, {x, extremes});
  if (is_float(x->dtype())) is_extreme = b.map(Fn::bit_or, {is_extreme, b.map(Fn::is_nan, {x})});
  return {extremes, scan(Fn::max, b.select(is_extreme, ops::positions(b, x->dims(), axis), b.integer(0)))};
}

/// A row of minus infinities gives zeros.
Value safe_softmax(Node& n) {
  Builder& b = n.b;
  Value x = input(n);
  Value is_empty = b.map(Fn::equal, {b.reduce(Fn::max, x, {n.axis(x)}), ops::lowest(b, x->dtype())});
  return b.select(is_empty, b.scalar(x->dtype(), 0), b.softmax(x, n.axis(x)));
}

}  // namespace

Operators reduction_operators() {
  return {
      {"sum sum.dim_IntList", reduce<Reduction::sum>},
      {"prod prod.dim_int", reduce<Reduction::product>},
      {"mean mean.dim", reduce<Reduction::mean>},
      {"amax max", reduce<Reduction::max>},
      {"amin min", reduce<Reduction::min>},
      {"logsumexp", reduce<Reduction::log_sum_exp>},
      {"any any.dim any.dims", reduce_truths<Reduction::max>},
      {"all all.dim all.dims", reduce_truths<Reduction::min>},
      {"argmax", position_of_extreme<Fn::max>},
      {"argmin", position_of_extreme<Fn::min>},
      {"max.dim", extreme_and_position<Fn::max, Reduction::max>},
      {"min.dim", extreme_and_position<Fn::min, Reduction::min>},
      {"var.correction var_mean.correction", variance_and_mean},
      {"linalg_vector_norm", vector_norm},
      {"cumsum", cumulative<Fn::add>},
      {"cumprod", cumulative<Fn::mul>},
      {"cummax", running_extreme<Fn::max>},
      {"cummin", running_extreme<Fn::min>},
      {"logcumsumexp", [](Node& n) { return ops::log_cumsum_exp(n.b, input(n), n.integer("dim")); }},
      {"_softmax", [](Node& n) { return n.b.softmax(input(n), n.integer("dim")); }},
      {"_safe_softmax", safe_softmax},
      {"_log_softmax", [](Node& n) { return ops::log_softmax(n.b, input(n), n.integer("dim")); }},
  };
}

}  // namespace gk::aten
