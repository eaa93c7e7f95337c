// Matrix products, norms, attention and recurrent layers.
#include <cmath>
#include <limits>

#include "import/aten/node.h"
#include "ops/builders/attention.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/linear.h"
#include "ops/builders/normalization.h"
#include "ops/builders/quantization.h"
#include "ops/builders/recurrent.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::aten {
namespace {

using Cell = ops::Recurrence::Cell;

Value added_product(Node& n, std::string_view left, std::string_view right) {
  const auto factor = [&](std::string_view name) {
    return is_float(n.type()) ? n.real(name) : std::trunc(n.real(name));
  };
  return ops::gemm(n.b, n.tensor(left), n.tensor(right), n.tensor(), {factor("alpha"), factor("beta")});
}

Value integer_product(Node& n) {
  return ops::integer_matmul(n.b, ops::centered(n.b, n.tensor(), nullptr),
                             ops::centered(n.b, n.tensor("mat2"), nullptr));
}

Value linear(Node& n) {
  return ops::gemm(n.b, n.tensor("input"), n.tensor("weight"), n.optional_tensor("bias"),
                   {.transpose_b = true});
}

Value inverse_deviation(Node& n, Value variance) {
  return n.b.map(Fn::rsqrt, {ops::map_scalar(n.b, Fn::add, variance, n.real("eps"))});
}

/// `normal`, then the mean and inverse deviation of `x` over its axes from `first` on, if they are read.
Values with_statistics(Node& n, Value normal, Value x, std::int64_t first) {
  if (!n.wants(1) && !n.wants(2)) return {normal};
  const ops::Moments moments = ops::moments(n.b, x, ops::axis_range(first, x->rank()));
  return {normal, moments.mean, inverse_deviation(n, moments.variance)};
}

std::int64_t first_normalized_axis(const Node& n, Value x) {
  return x->rank() - std::ssize(n.argument("normalized_shape").items);
}

Values layer_norm(Node& n) {
  Value x = n.tensor("input");
  const std::int64_t axis = first_normalized_axis(n, x);
  return with_statistics(
      n, ops::layer_norm(n.b, x, axis, n.real("eps"), n.optional_tensor("weight"), n.optional_tensor("bias")),
      x, axis);
}

Value rms_norm(Node& n) {
  Value x = n.tensor("input");
  const double usual = x->dtype() == DType::f64 ? std::numeric_limits<double>::epsilon()
                                                : std::numeric_limits<float>::epsilon();
  return ops::rms_norm(n.b, x, first_normalized_axis(n, x), n.has("eps") ? n.real("eps") : usual,
                       n.optional_tensor("weight"));
}

Values group_norm(Node& n) {
  Value x = n.tensor("input");
  const std::int64_t groups = n.integer("group");
  Value normal =
      ops::group_norm(n.b, x, groups, n.real("eps"), n.optional_tensor("weight"), n.optional_tensor("bias"));
  return with_statistics(
      n, normal, n.b.reshape(x, {x->dim(0), groups, floor_div(x->dim(1), groups) * n.size("HxW")}), 2);
}

Values batch_norm(Node& n) {
  Builder& b = n.b;
  Value x = n.tensor("input");
  Value scale = n.optional_tensor("weight");
  Value bias = n.optional_tensor("bias");
  if (!n.flag("training")) {
    const ops::Moments kept{n.tensor("running_mean"), n.tensor("running_var")};
    return {ops::batch_norm(b, x, kept, n.real("eps"), scale, bias), nullptr, nullptr, kept.mean,
            kept.variance};
  }
  Ints axes = ops::axis_range(0, x->rank());
  axes.erase(axes.begin() + 1);
  const ops::Moments wide = ops::moments(b, x, axes);
  const ops::Moments batch{ops::ravel(b, wide.mean), ops::ravel(b, wide.variance)};
  // PyTorch writes an instance norm as a batch norm of one sample.
  Value normal = x->dim(0) == 1 && x->rank() > 2 ? ops::instance_norm(b, x, n.real("eps"), scale, bias)
                                                 : ops::batch_norm(b, x, batch, n.real("eps"), scale, bias);
  Values results{normal, batch.mean, inverse_deviation(n, batch.variance)};
  if (!n.has("running_mean")) return results;

  Expr samples = 1;
  for (const std::int64_t axis : axes) samples = samples * x->dim(axis);
  const auto real = [&](Expr size) { return b.convert(b.size_value(size), batch.mean->dtype()); };
  const auto moved = [&](std::string_view name, Value target) {
    const double momentum = n.real("momentum");
    return b.add(ops::scaled(b, target, momentum), ops::scaled(b, n.tensor(name), 1 - momentum));
  };
  results.push_back(moved("running_mean", batch.mean));
  results.push_back(moved("running_var", b.mul(batch.variance, b.div(real(samples), real(samples - 1)))));
  return results;
}

Value attention(Node& n) {
  Builder& b = n.b;
  if (!n.is("dropout_p", 0)) fail(ErrorKind::unsupported, "it drops out at random");
  const Dims dims = n.dims();
  const Dims batch = ops::dim_range(dims, 0, std::max<std::int64_t>(std::ssize(dims) - 3, 0));
  const auto as_heads = [&](Value x) {
    while (x->rank() < 3) x = b.unsqueeze(x, 0);
    const Dims heads = ops::dim_range(x->dims(), x->rank() - 3, x->rank());
    return b.reshape(b.broadcast(x, ops::joined(batch, heads)), ops::joined({product(batch)}, heads));
  };
  Value q = as_heads(n.tensor("query"));
  Value k = as_heads(n.tensor("key"));
  Value v = as_heads(n.tensor("value"));
  if (dims.size() > 2) q = ops::repeat_heads(b, q, dims[dims.size() - 3]);
  if (k->dim(1) != v->dim(1)) {
    k = ops::repeat_heads(b, k, q->dim(1));
    v = ops::repeat_heads(b, v, q->dim(1));
  }

  ops::AttentionOptions options;
  if (n.has("scale")) options.scale = n.real("scale");
  if (Value mask = n.optional_tensor("attn_mask")) {
    options.zero_masked = true;
    if (batch.size() > 1) mask = as_heads(mask);
    if (mask->dtype() == DType::boolean) {
      options.add_mask(b, mask);
    } else {
      options.add_bias(b, mask);
    }
  }
  // PyTorch lines the first query up with the first key, and the IR the last with the last.
  options.causal = n.flag("is_causal") && q->dim(2) == k->dim(2);
  if (n.flag("is_causal") && !options.causal)
    options.add_mask(b, ops::map_scalar(b, Fn::less_equal, ops::key_distances(b, q->dim(2), k->dim(2)), 0));
  return ops::attention(b, q, k, v, options);
}

template <Fn fn>
Value activation(Builder& b, Value x) {
  return b.map(fn, {x});
}

/// The weights or biases of all directions, with their gates in the order of ops::Recurrence.
Value reorder_gates(Builder& b, Cell cell, Value x) {
  if (cell == Cell::plain) return x;
  const Ints order = cell == Cell::gru ? Ints{1, 0, 2} : Ints{0, 3, 1, 2};
  const Values gates = ops::split_evenly(b, x, 1, std::ssize(order));
  Values ordered;
  for (const std::int64_t gate : order) ordered.push_back(gates[gate]);
  return b.concat(ordered, 1);
}

template <Cell cell, Fn plain = Fn::tanh>
Values recurrent(Node& n) {
  Builder& b = n.b;
  const std::int64_t layers = n.integer("num_layers");
  const std::int64_t directions = n.flag("bidirectional") ? 2 : 1;
  const Values weights = n.tensors("params");
  // Weights and biases come in pairs, and an LSTM's projection after them.
  const std::int64_t kinds = std::ssize(weights) / std::max<std::int64_t>(layers * directions, 1);
  if (n.flag("train") && layers > 1 && !n.is("dropout", 0))
    fail(ErrorKind::unsupported, "it drops out at random");

  ops::Recurrence layer{.cell = cell, .linear_before_reset = true};
  std::vector<ops::Recurrence::Activation> activations{activation<plain>};
  if (cell != Cell::plain)
    activations = {activation<Fn::sigmoid>, activation<Fn::tanh>, activation<Fn::tanh>};
  for (std::int64_t d = 0; d < directions; ++d) layer.directions.push_back({d == 1, activations});
  const Values initial = cell == Cell::lstm ? n.tensors("hx") : Values{n.tensor("hx")};
  std::vector<Values> last(initial.size());
  Value x = n.flag("batch_first") ? b.swap_axes(n.tensor("input"), 0, 1) : n.tensor("input");
  for (std::int64_t first = 0; first < layers * directions; first += directions) {
    const auto stacked = [&](std::int64_t kind) {
      Values parts;
      for (std::int64_t d = first; d < first + directions; ++d) parts.push_back(weights.at(d * kinds + kind));
      return ops::stack(b, parts, 0);
    };
    const auto gates = [&](std::int64_t kind) { return reorder_gates(b, cell, stacked(kind)); };
    layer.input_weights = gates(0);
    layer.state_weights = gates(1);
    if (n.flag("has_biases")) layer.bias = b.concat({gates(2), gates(3)}, 1);
    if (kinds % 2 == 1) layer.projection = stacked(kinds - 1);
    layer.initial_hidden = b.slice(initial[0], 0, first, directions);
    if (cell == Cell::lstm) layer.initial_cell = b.slice(initial[1], 0, first, directions);
    const Values results = ops::recurrent_layer(b, x, layer);
    x = b.reshape(b.swap_axes(results[0], 1, 2), {x->dim(0), x->dim(1), results[0]->dim(3) * directions});
    for (std::size_t i = 0; i < last.size(); ++i) last[i].push_back(results[1 + i]);
  }
  Values outputs{n.flag("batch_first") ? b.swap_axes(x, 0, 1) : x};
  for (const Values& states : last) outputs.push_back(b.concat(states, 0));
  return outputs;
}

}  // namespace

Operators layer_operators() {
  return {
      {"matmul", [](Node& n) { return n.b.matmul(n.tensor(), n.tensor("other")); }},
      {"mm bmm", [](Node& n) { return n.b.matmul(n.tensor(), n.tensor("mat2")); }},
      {"_int_mm", integer_product},
      {"addmm", [](Node& n) { return added_product(n, "mat1", "mat2"); }},
      {"addmv", [](Node& n) { return added_product(n, "mat", "vec"); }},
      {"baddbmm", [](Node& n) { return added_product(n, "batch1", "batch2"); }},
      {"linear", linear},
      {"native_layer_norm", layer_norm},
      {"rms_norm", rms_norm},
      {"native_group_norm", group_norm},
      {"_native_batch_norm_legit_no_training _native_batch_norm_legit.no_stats "
       "_native_batch_norm_legit_functional",
       batch_norm},
      {"scaled_dot_product_attention", attention},
      {"lstm.input", recurrent<Cell::lstm>},
      {"gru.input", recurrent<Cell::gru>},
      {"rnn_tanh.input", recurrent<Cell::plain>},
      {"rnn_relu.input", recurrent<Cell::plain, Fn::relu>},
  };
}

}  // namespace gk::aten
