// Normalisations, alone and fused with what comes before them.
#include "import/onnx/operators/families.h"
#include "ops/builders/convolution.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/normalization.h"
#include "ops/builders/reduction.h"
#include "ops/builders/shape.h"

namespace gk::onnx {
namespace {

double epsilon(const Node& node, double fallback = 1e-5) { return node.real("epsilon", fallback); }

void batch_norm(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  // A vector is a batch with one channel.
  Value batch = x->rank() == 1 ? b.unsqueeze(x, 1) : x;
  const ops::Moments running{node.input(3), node.input(4)};
  ops::Moments used = running;
  const bool is_training =
      node.opset() >= 14 ? node.flag("training_mode") : node.opset() >= 7 && node.wants_output(1);
  if (is_training) {
    Ints axes = ops::spatial_axes(batch);
    axes.insert(axes.begin(), 0);
    const ops::Moments current = ops::moments(b, batch, axes);
    used = {ops::ravel(b, current.mean), ops::ravel(b, current.variance)};
    const double momentum = node.real("momentum", 0.9);
    const auto updated = [&](Value old, Value now) {
      return ops::map_onto(b, Fn::add, ops::scaled(b, old, momentum), ops::scaled(b, now, 1 - momentum));
    };
    node.set_output(1, updated(running.mean, used.mean));
    node.set_output(2, updated(running.variance, used.variance));
  }
  node.set_output(
      0, b.reshape(ops::batch_norm(b, batch, used, epsilon(node), node.input(1), node.input(2)), x->dims()));
}

/// Sets outputs 1 and 2 to the mean and the inverse standard deviation over the axes from `axis` on.
void set_statistics(Node& node, Value x, std::int64_t axis, double epsilon) {
  if (!node.wants_output(1) && !node.wants_output(2)) return;
  Builder& b = node.builder();
  const ops::Moments moments = ops::moments(b, x, ops::axis_range(axis, x->rank()));
  const DType type = node.dtype("stash_type", DType::f32);
  node.set_output(1, b.convert(moments.mean, type));
  node.set_output(
      2, b.convert(b.map(Fn::rsqrt, {ops::map_scalar(b, Fn::add, moments.variance, epsilon)}), type));
}

void layer_norm(Node& node) {
  Value x = node.input(0);
  const std::int64_t axis = node.axis(-1, x->rank());
  node.set_output(
      0, ops::layer_norm(node.builder(), x, axis, epsilon(node), node.input(1), node.optional_input(2)));
  set_statistics(node, x, axis, epsilon(node));
}

Value rms_norm(Node& node) {
  Builder& b = node.builder();
  Value scale = node.input(1);
  return b.convert(ops::rms_norm(b, node.input(0), node.integer("axis", -1), epsilon(node), scale),
                   scale->dtype());
}

Value instance_norm(Node& node) {
  return ops::instance_norm(node.builder(), node.input(0), epsilon(node), node.input(1), node.input(2));
}

Value group_norm(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const std::int64_t groups = node.integer("num_groups");
  // Before opset 21 the scale and the bias have an element for each group.
  const Expr repeats = node.opset() < 21 ? floor_div(x->dim(ops::normalize_axis(1, x->rank())), groups) : 1;
  Value scale = ops::repeat_elements(b, node.input(1, 1), {repeats});
  return ops::group_norm(b, x, groups, epsilon(node), scale,
                         ops::repeat_elements(b, node.input(2, 1), {repeats}));
}

Value mean_variance_norm(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const ops::Moments moments =
      ops::moments(b, x, ops::normalize_axes(node.ints("axes", {0, 2, 3}), x->rank()));
  Value deviation = ops::map_scalar(b, Fn::add, b.map(Fn::sqrt, {moments.variance}), epsilon(node, 1e-9));
  return b.convert(b.div(b.sub(ops::widen(b, x), moments.mean), deviation), x->dtype());
}

Value lp_norm(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  Value norm = ops::lp_norm(b, x, {node.axis(-1, x->rank())}, static_cast<double>(node.integer("p", 2)));
  // A vector of zeros stays as it is.
  return ops::map_onto(b, Fn::div, x,
                       b.select(ops::map_scalar(b, Fn::equal, norm, 0), b.scalar_like(norm, 1), norm));
}

Value local_response_norm(Node& node) {
  return ops::local_response_norm(node.builder(), node.input(0), node.integer("size"),
                                  node.real("alpha", 1e-4), node.real("beta", 0.75), node.real("bias", 1));
}

/// An experimental operator of ONNX's first years, which old image models start with.
Value image_scaler(Node& node) {
  Builder& b = node.builder();
  Value x = ops::scaled(b, node.input(0, 4), node.real("scale", 1));
  const std::vector<double> bias = node.reals("bias");
  if (bias.empty()) return x;
  return ops::map_onto(b, Fn::add, x,
                       b.constant(Tensor::of_doubles(DType::f32, {std::ssize(bias), 1, 1}, bias)));
}

constexpr double microsoft_epsilon = 1e-12;

/// input + skip + bias, which is also output 3.
Value skip_sum(Node& node, std::size_t bias_index) {
  Builder& b = node.builder();
  Value biased = ops::scale_and_shift(b, node.input(0), nullptr, node.optional_input(bias_index));
  Value sum = b.add(biased, node.input(1));
  node.set_output(3, sum);
  return sum;
}

void skip_layer_norm(Node& node) {
  Value sum = skip_sum(node, 4);
  const double eps = epsilon(node, microsoft_epsilon);
  node.set_output(0, ops::layer_norm(node.builder(), sum, -1, eps, node.input(2), node.optional_input(3)));
  set_statistics(node, sum, sum->rank() - 1, eps);
}

Value skip_rms_norm(Node& node) {
  return ops::rms_norm(node.builder(), skip_sum(node, 3), -1, epsilon(node, microsoft_epsilon),
                       node.input(2));
}

void embed_layer_norm(Node& node) {
  Builder& b = node.builder();
  Value tokens = node.input(0, 2);
  Value positions = node.has_input(8) ? node.input(8) : b.iota(tokens->dim(1));
  Value sum = b.add(b.gather(node.input(2), tokens, 0), b.gather(node.input(3), positions, 0));
  if (node.has_input(1)) sum = b.add(sum, b.gather(node.input(4), node.input(1), 0));
  Value lengths = b.full({tokens->dim(0)}, DType::i32, 0);
  if (node.has_input(7)) {
    Value kept = b.convert(ops::map_scalar(b, Fn::equal, node.input(7, 2), 1), DType::i32);
    lengths = b.squeeze(b.reduce(Fn::add, kept, {1}), 1);
  }
  Value normal = ops::layer_norm(b, sum, -1, epsilon(node, microsoft_epsilon), node.input(5), node.input(6));
  node.set_outputs(Values{normal, lengths, sum});
}

/// Normalises `x` with inputs 1 and 2, in the layout and with the activation that the attributes give.
Value activated_group_norm(Node& node, Value x) {
  Builder& b = node.builder();
  const std::int64_t channels = node.flag("channels_last", true) ? -1 : 1;
  x = ops::move_axis(b, x, channels, 1);
  x = ops::group_norm(b, x, node.integer("groups"), epsilon(node), node.input(1), node.input(2));
  return ops::move_axis(b, node.flag("activation") ? b.map(Fn::silu, {x}) : x, 1, channels);
}

Value microsoft_group_norm(Node& node) { return activated_group_norm(node, node.input(0)); }

void skip_group_norm(Node& node) {
  Builder& b = node.builder();
  Value skip = node.input(3);
  if (skip->rank() == 2) skip = ops::unsqueeze(b, skip, {1, 2});
  Value sum = ops::scale_and_shift(b, b.add(node.input(0, 4), skip), nullptr, node.optional_input(4));
  node.set_outputs(Values{activated_group_norm(node, sum), sum});
}

}  // namespace

void add_normalizations(Registry& registry) {
  registry.add(standard_domain, {
                                    {"BatchNormalization", batch_norm},
                                    {"GroupNormalization", group_norm},
                                    {"ImageScaler", image_scaler},
                                    {"InstanceNormalization", instance_norm},
                                    {"LRN", local_response_norm},
                                    {"LayerNormalization", layer_norm},
                                    {"LpNormalization", lp_norm},
                                    {"MeanVarianceNormalization", mean_variance_norm},
                                    {"RMSNormalization", rms_norm},
                                    {"SimplifiedLayerNormalization", rms_norm},
                                });
  registry.add(microsoft_domain, {
                                     {"EmbedLayerNormalization", embed_layer_norm},
                                     {"GroupNorm", microsoft_group_norm},
                                     {"SimplifiedLayerNormalization", rms_norm},
                                     {"SkipGroupNorm", skip_group_norm},
                                     {"SkipLayerNormalization", skip_layer_norm},
                                     {"SkipSimplifiedLayerNormalization", skip_rms_norm},
                                 });
}

}  // namespace gk::onnx
