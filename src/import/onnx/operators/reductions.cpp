// Reductions and running reductions.
#include "import/onnx/operators/axes.h"
#include "import/onnx/operators/families.h"
#include "ops/builders/convolution.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/reduction.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

using ops::Reduction;

/// Splits each axis into a kept and a reduced one, of which one has size 1, as the data decides.
Value reduce_by_data(Node& node, Reduction reduction) {
  Builder& b = node.builder();
  Value x = node.input(0);
  Value is_reduced = axis_mask(b, node.input(1), x->rank());
  Value sizes = b.size_values(x->dims());
  const Dims kept = ops::read_sizes(b, b.select(is_reduced, b.integer(1), sizes));
  const Dims reduced = ops::read_sizes(b, b.select(is_reduced, sizes, b.integer(1)));
  Dims pairs;
  Ints axes;
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    pairs = ops::joined(pairs, {kept[axis], reduced[axis]});
    axes.push_back((2 * axis) + 1);
  }
  Value result = ops::reduce(b, reduction, b.reshape(x, pairs), axes);
  return b.reshape(result, node.flag("keepdims", true) ? kept : drop_axes(b, x->dims(), node.input(1)));
}

Value reduce_axes(Node& node, Reduction reduction) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const std::optional<Ints> given = known_axes(node, 1);
  if (!given) return reduce_by_data(node, reduction);
  const bool is_all = given->empty() && !node.flag("noop_with_empty_axes");
  const Ints axes = is_all ? ops::axis_range(0, x->rank()) : ops::normalize_axes(*given, x->rank());
  Value result = ops::reduce(b, reduction, x, axes);
  return node.flag("keepdims", true) ? result : ops::squeeze(b, result, axes);
}

template <Reduction reduction>
Value reduce(Node& node) {
  return reduce_axes(node, reduction);
}

template <Reduction reduction>
Value global_pool(Node& node) {
  return ops::reduce(node.builder(), reduction, node.input(0), ops::spatial_axes(node.input(0)));
}

Value global_lp_pool(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const double p = node.opset() < 2 ? node.real("p", 2) : static_cast<double>(node.integer("p", 2));
  return b.convert(ops::lp_norm(b, x, ops::spatial_axes(x), p), x->dtype());
}

template <Fn fn>
Value arg_extreme(Node& node) {
  Builder& b = node.builder();
  const std::int64_t axis = node.axis(0, node.input(0)->rank());
  Value result = ops::arg_extreme(b, fn, node.input(0), axis, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? result : b.squeeze(result, axis);
}

/// [all before, the axis, all after], for an axis that depends on data.
Dims around_axis(Builder& b, Value x, Value axis) {
  Value sizes = b.size_values(x->dims());
  Value place = b.iota(x->rank());
  axis = ops::wrap_negative(b, axis, x->rank());
  const auto product_where = [&](Value condition) {
    return ops::read_sizes(b, b.reduce(Fn::mul, b.select(condition, sizes, b.integer(1)), {0}))[0];
  };
  return {product_where(b.map(Fn::less, {place, axis})), ops::read_sizes(b, b.gather(sizes, axis, 0))[0],
          product_where(b.map(Fn::less, {axis, place}))};
}

template <Fn fn>
Value cumulative(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  Value axis = node.scalar_input(1);
  const std::optional<Ints> known = node.known_ints(1);
  Value rows = known ? x : b.reshape(x, around_axis(b, x, axis));
  Value result =
      ops::cumulative(b, fn, rows, known ? known->at(0) : 1, node.flag("exclusive"), node.flag("reverse"));
  return b.reshape(result, x->dims());
}

Value log_cumsum_exp(Node& node) {
  return ops::log_cumsum_exp(node.builder(), node.input(0), node.integer("axis", 0));
}

}  // namespace

void add_reductions(Registry& registry) {
  registry.add(standard_domain, {
                                    {"ArgMax", arg_extreme<Fn::max>},
                                    {"ArgMin", arg_extreme<Fn::min>},
                                    {"CumProd", cumulative<Fn::mul>},
                                    {"CumSum", cumulative<Fn::add>},
                                    {"GlobalAveragePool", global_pool<Reduction::mean>},
                                    {"GlobalLpPool", global_lp_pool},
                                    {"GlobalMaxPool", global_pool<Reduction::max>},
                                    {"LogCumSumExp", log_cumsum_exp},
                                    {"ReduceL1", reduce<Reduction::l1>},
                                    {"ReduceL2", reduce<Reduction::l2>},
                                    {"ReduceLogSum", reduce<Reduction::log_sum>},
                                    {"ReduceLogSumExp", reduce<Reduction::log_sum_exp>},
                                    {"ReduceMax", reduce<Reduction::max>},
                                    {"ReduceMean", reduce<Reduction::mean>},
                                    {"ReduceMin", reduce<Reduction::min>},
                                    {"ReduceProd", reduce<Reduction::product>},
                                    {"ReduceSum", reduce<Reduction::sum>},
                                    {"ReduceSumSquare", reduce<Reduction::sum_square>},
                                });
}

}  // namespace gk::onnx
