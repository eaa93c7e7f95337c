// Activation functions, softmax and dropout.
#include "import/onnx/operators/families.h"
#include "import/onnx/operators/fused_activation.h"
#include "import/onnx/operators/unary.h"
#include "ops/builders/activation.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

Value leaky_relu(Node& node) {
  return ops::leaky_relu(node.builder(), node.input(0), node.real("alpha", 0.01));
}

Value prelu(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  Value slope = node.input(1);
  // Before opset 7 a vector holds a slope for each channel.
  if (node.opset() < 7 && slope->rank() == 1 && x->rank() > 1)
    slope = ops::along_axis(b, slope, 1, x->rank());
  return ops::prelu(b, x, slope);
}

Value thresholded_relu(Node& node) {
  return ops::thresholded_relu(node.builder(), node.input(0), node.real("alpha", 1));
}

Value elu(Node& node) {
  return ops::exponential_linear(node.builder(), node.input(0), node.real("alpha", 1));
}

Value selu(Node& node) {
  return ops::exponential_linear(node.builder(), node.input(0), node.real("alpha", 1.6732632423543772),
                                 node.real("gamma", 1.0507009873554805));
}

Value celu(Node& node) {
  const double alpha = node.real("alpha", 1);
  return ops::exponential_linear(node.builder(), node.input(0), alpha, 1, alpha);
}

Value hard_sigmoid(Node& node) {
  return ops::hard_sigmoid(node.builder(), node.input(0), node.real("alpha", 0.2), node.real("beta", 0.5));
}

Value shrink(Node& node) {
  return ops::shrink(node.builder(), node.input(0), node.real("lambd", 0.5), node.real("bias", 0));
}

Value swish(Node& node) { return ops::swish(node.builder(), node.input(0), node.real("alpha", 1)); }

Value quick_gelu(Node& node) { return ops::swish(node.builder(), node.input(0), node.real("alpha", 1.702)); }

Value gelu(Node& node) {
  return node.choice("approximate", {"none", "tanh"}) == 0 ? unary<Fn::gelu>(node)
                                                           : unary<Fn::gelu_tanh>(node);
}

template <Value (*gate)(Node&)>
Value gated(Node& node) {
  return node.builder().mul(gate(node), node.input(1));
}

Value biased_input(Node& node) {
  return ops::scale_and_shift(node.builder(), node.input(0), nullptr, node.optional_input(1));
}

template <Fn fn>
Value biased(Node& node) {
  return node.builder().map(fn, {biased_input(node)});
}

Value bias_add(Node& node) { return node.builder().add(biased_input(node), node.input(2)); }

Value bias_split_gelu(Node& node) {
  Builder& b = node.builder();
  const Values halves = ops::split_evenly(b, biased_input(node), -1, 2);
  return b.mul(halves[0], b.map(Fn::gelu, {halves[1]}));
}

Value softmax(Builder& b, Value x, std::int64_t axis) { return b.softmax(x, axis); }

template <Value (*build)(Builder&, Value, std::int64_t)>
Value along_axis(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const std::int64_t axis = node.axis(node.opset() < 13 ? 1 : -1, x->rank());
  if (node.opset() >= 13 || axis == x->rank() - 1) return build(b, x, axis);
  // The older versions work on all axes from `axis` on.
  return b.reshape(build(b, ops::flatten(b, x, axis), 1), x->dims());
}

void dropout(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  Value ratio = node.has_input(1) ? b.convert(node.scalar_input(1), DType::f32) : b.scalar(DType::f32, 0.5);
  if (!node.has_input(2) || ops::known_scalar(node.input(2)) == 0 || ops::known_scalar(ratio) == 0) {
    node.set_outputs(Values{x, b.full(x->dims(), node.opset() < 10 ? x->dtype() : DType::boolean, 1)});
    return;
  }
  ratio = b.select(node.scalar_input(2), ratio, b.scalar(DType::f32, 0));
  ir::Attributes attributes{{"dims", x->dims()}, {"type", DType::f32}, {"normal", false}};
  if (node.has("seed")) attributes.set({"seed", node.integer("seed")});
  Value kept = b.map(Fn::less_equal, {ratio, b.make(Op::random, {}, attributes)});
  Value boosted = ops::map_onto(b, Fn::div, x, b.sub(b.scalar(DType::f32, 1), ratio));
  node.set_outputs(Values{b.select(kept, boosted, b.scalar(x->dtype(), 0)), kept});
}

}  // namespace

Value fused_activation(Node& node, Value x, const std::vector<double>& parameters) {
  Builder& b = node.builder();
  const std::string_view name = node.text("activation", "");
  const auto parameter = [&](std::size_t index) {
    if (index >= parameters.size()) invalid("the activation {} needs {} parameters", quote(name), index + 1);
    return parameters[index];
  };
  if (name.empty()) return x;
  if (name == "Relu") return b.map(Fn::relu, {x});
  if (name == "Tanh") return b.map(Fn::tanh, {x});
  if (name == "Sigmoid") return b.map(Fn::sigmoid, {x});
  if (name == "LeakyRelu") return ops::leaky_relu(b, x, parameter(0));
  if (name == "Clip") return ops::clip(b, x, parameter(0), parameter(1));
  if (name == "HardSigmoid") return ops::hard_sigmoid(b, x, parameter(0), parameter(1));
  unsupported("the activation {} is not supported", quote(name));
}

void add_activations(Registry& registry) {
  registry.add(standard_domain, {
                                    {"Celu", celu},
                                    {"Dropout", dropout},
                                    {"Elu", elu},
                                    {"GeGLU", gated<gelu>},
                                    {"Gelu", gelu},
                                    {"HardSigmoid", hard_sigmoid},
                                    {"HardSwish", unary<ops::hard_swish>},
                                    {"Hardmax", along_axis<ops::hardmax>},
                                    {"LeakyRelu", leaky_relu},
                                    {"LogSoftmax", along_axis<ops::log_softmax>},
                                    {"Mish", unary<ops::mish>},
                                    {"PRelu", prelu},
                                    {"Relu", unary<Fn::relu>},
                                    {"Selu", selu},
                                    {"Shrink", shrink},
                                    {"Sigmoid", unary<Fn::sigmoid>},
                                    {"Softmax", along_axis<softmax>},
                                    {"Softplus", unary<ops::softplus>},
                                    {"Softsign", unary<ops::softsign>},
                                    {"SwiGLU", gated<swish>},
                                    {"Swish", swish},
                                    {"Tanh", unary<Fn::tanh>},
                                    {"ThresholdedRelu", thresholded_relu},
                                });
  registry.add(microsoft_domain, {
                                     {"BiasAdd", bias_add},
                                     {"BiasGelu", biased<Fn::gelu>},
                                     {"BiasSplitGelu", bias_split_gelu},
                                     {"FastGelu", biased<Fn::gelu_tanh>},
                                     {"Gelu", unary<Fn::gelu>},
                                     {"QuickGelu", quick_gelu},
                                 });
}

}  // namespace gk::onnx
