// Operators that read or write by index.
#include "ops/builders/indexing.h"

#include <array>

#include "import/onnx/operators/families.h"
#include "ops/builders/activation.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

Value gather(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  Value indices = node.input(1);
  const std::int64_t axis = node.axis(0, x->rank());
  // One known index is a view.
  const std::optional<Dims> known = indices->elements() == 1 ? ops::known_sizes(indices) : std::nullopt;
  if (!known || (!provably_le(0, known->at(0)) && !provably_lt(known->at(0), 0)))
    return b.gather(x, indices, axis);
  const Expr index = known->at(0);
  const Expr position = provably_lt(index, 0) ? index + x->dim(axis) : index;
  if (provably_lt(position, 0) || provably_le(x->dim(axis), position)) {
    invalid("the index {} is out of range for axis {} of shape {}", index, axis, x->dims());
  }
  const Dims front = ops::joined(ops::dim_range(x->dims(), 0, axis), indices->dims());
  return b.reshape(b.slice(x, axis, position, 1),
                   ops::joined(front, ops::dim_range(x->dims(), axis + 1, x->rank())));
}

Value gather_elements(Node& node) {
  return ops::gather_elements(node.builder(), node.input(0), node.input(1), node.integer("axis", 0));
}

Value gather_nd(Node& node) {
  return ops::gather_nd(node.builder(), node.input(0), node.input(1), node.integer("batch_dims", 0));
}

Value scatter_along_axis(Node& node, Value x, Value updates, std::optional<Fn> combine) {
  return ops::scatter_elements(node.builder(), x, node.input(1), updates, node.integer("axis", 0), combine);
}

Value scatter_at_tuples(Node& node, Value x, Value updates, std::optional<Fn> combine) {
  return ops::scatter_nd(node.builder(), x, node.input(1), updates, combine);
}

template <Value (*write)(Node&, Value, Value, std::optional<Fn>)>
Value scatter(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  Value updates = node.input(2);
  constexpr std::array<std::optional<Fn>, 5> functions{std::nullopt, Fn::add, Fn::mul, Fn::min, Fn::max};
  const std::size_t reduction = node.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  if (reduction < functions.size()) return write(node, x, updates, functions.at(reduction));

  const DType type = is_float(x->dtype()) ? compute_type(x->dtype()) : DType::i64;
  Value sums = write(node, b.convert(x, type), b.convert(updates, type), Fn::add);
  Value counts = write(node, b.full(x->dims(), type, 1), b.full(updates->dims(), type, 1), Fn::add);
  if (is_integer(type)) sums = b.sub(sums, ops::floor_mod(b, sums, counts));
  return b.convert(b.div(sums, counts), x->dtype());
}

Value tensor_scatter(Node& node) {
  Builder& b = node.builder();
  Value cache = node.input(0);
  Value update = node.input(1, cache->rank());
  const std::int64_t axis = node.axis(-2, cache->rank());
  Value position = ops::positions(b, update->dims(), axis);
  if (node.has_input(2)) position = b.add(position, ops::along_axis(b, node.input(2), 0, cache->rank()));
  if (node.choice("mode", {"linear", "circular"}) == 1)
    position = ops::floor_mod(b, position, b.size_value(cache->dim(axis)));
  return ops::scatter_elements(b, cache, b.broadcast(position, update->dims()), update, axis);
}

void top_k(Node& node) {
  Builder& b = node.builder();
  const Expr k = node.opset() < 10 ? Expr(node.integer("k")) : ops::read_sizes(b, node.scalar_input(1))[0];
  const ops::TopK best =
      ops::top_k(b, node.input(0), node.integer("axis", -1), k, node.flag("largest", true));
  node.set_outputs(Values{best.values, best.indices});
}

Value one_hot(Node& node) {
  Builder& b = node.builder();
  const Expr depth = ops::read_sizes(b, b.convert(node.scalar_input(1), DType::i64))[0];
  Value indices = node.opset() < 11 ? node.input(0) : ops::wrap_negative(b, node.input(0), depth);
  const Values values = ops::split(b, node.input(2, 1), 0, {1, 1});
  return ops::one_hot(b, indices, depth, node.integer("axis", -1), values[1], values[0]);
}

/// The loss of picking `target` from [batch, classes, rest...] log-probabilities.
Value likelihood_loss(Node& node, Value log_probabilities) {
  Builder& b = node.builder();
  Value target = b.convert(node.input(1), DType::i64);
  Value weight = b.full(target->dims(), compute_type(log_probabilities->dtype()), 1);
  Value ignored = b.scalar(DType::boolean, 0);
  if (node.has("ignore_index")) {
    ignored = b.map(Fn::equal, {target, b.integer(node.integer("ignore_index"))});
    target = b.select(ignored, b.integer(0), target);
  }
  if (node.has_input(2)) weight = ops::widen(b, b.gather(node.input(2, 1), target, 0));
  Value picked = b.squeeze(ops::gather_elements(b, log_probabilities, b.unsqueeze(target, 1), 1), 1);
  Value zero = b.scalar(weight->dtype(), 0);
  Value loss = b.select(ignored, zero, b.mul(weight, b.map(Fn::neg, {picked})));

  const auto total = [&](Value x) { return b.reshape(b.reduce(Fn::add, ops::ravel(b, x), {0}), {}); };
  const std::size_t reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == 0) loss = b.div(total(loss), total(b.select(ignored, zero, weight)));
  if (reduction == 1) loss = total(loss);
  return b.convert(loss, node.input(0)->dtype());
}

Value negative_log_likelihood(Node& node) { return likelihood_loss(node, node.input(0)); }

void softmax_cross_entropy(Node& node) {
  Builder& b = node.builder();
  Value log_probabilities = ops::log_softmax(b, ops::widen(b, node.input(0)), 1);
  node.set_outputs(
      Values{likelihood_loss(node, log_probabilities), b.convert(log_probabilities, node.input(0)->dtype())});
}

}  // namespace

void add_indexing(Registry& registry) {
  registry.add(standard_domain, {
                                    {"Gather", gather},
                                    {"GatherElements", gather_elements},
                                    {"GatherND", gather_nd},
                                    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
                                    {"OneHot", one_hot},
                                    {"Scatter", scatter<scatter_along_axis>},
                                    {"ScatterElements", scatter<scatter_along_axis>},
                                    {"ScatterND", scatter<scatter_at_tuples>},
                                    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
                                    {"TensorScatter", tensor_scatter},
                                    {"TopK", top_k},
                                });
}

}  // namespace gk::onnx
