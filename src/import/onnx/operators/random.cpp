// Random numbers. A node with a seed gives the same numbers in every run.
#include <bit>

#include "import/onnx/operators/families.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/reduction.h"

namespace gk::onnx {
namespace {

/// Uniform in [0, 1) or standard normal, in the type that arithmetic on `type` is done in.
Value draw(Node& node, const Dims& dims, DType type, bool normal) {
  if (!is_float(type) || is_coded(type)) invalid("it needs a floating-point type, but has {}", type);
  ir::Attributes attributes{{"dims", dims}, {"type", compute_type(type)}, {"normal", normal}};
  if (node.has("seed")) {
    const auto seed = static_cast<float>(node.real("seed", 0));
    attributes.set({"seed", std::int64_t{std::bit_cast<std::uint32_t>(seed)}});
  }
  return node.builder().make(Op::random, {}, attributes);
}

Value distribution(Node& node, const Dims& dims, DType type, bool normal) {
  Builder& b = node.builder();
  const double offset = node.real(normal ? "mean" : "low", 0);
  const double scale = normal ? node.real("scale", 1) : node.real("high", 1) - offset;
  return b.convert(ops::map_scalar(b, Fn::add, ops::scaled(b, draw(node, dims, type, normal), scale), offset),
                   type);
}

template <bool normal>
Value random(Node& node) {
  return distribution(node, to_dims(node.ints("shape")), node.dtype("dtype", DType::f32), normal);
}

template <bool normal>
Value random_like(Node& node) {
  Value x = node.input(0);
  return distribution(node, x->dims(), node.dtype("dtype", x->dtype()), normal);
}

Value bernoulli(Node& node) {
  Builder& b = node.builder();
  Value chance = node.input(0);
  Value happens = b.map(Fn::less, {draw(node, chance->dims(), chance->dtype(), false), chance});
  return b.convert(happens, node.dtype("dtype", chance->dtype()));
}

/// A draw picks the class whose stretch of the running total of probabilities it falls in.
Value multinomial(Node& node) {
  Builder& b = node.builder();
  Value logits = ops::widen(b, node.input(0, 2));
  Value totals = b.unsqueeze(ops::cumulative(b, Fn::add, b.softmax(logits, 1), 1), 1);
  Value draws = draw(node, {logits->dim(0), node.integer("sample_size", 1), 1}, logits->dtype(), false);
  Value passed = b.map(Fn::less_equal, {totals, b.mul(draws, b.reduce(Fn::max, totals, {2}))});
  return b.squeeze(b.reduce(Fn::add, b.convert(passed, node.dtype("dtype", DType::i32)), {2}), 2);
}

}  // namespace

void add_random(Registry& registry) {
  registry.add(standard_domain, {
                                    {"Bernoulli", bernoulli},
                                    {"Multinomial", multinomial},
                                    {"RandomNormal", random<true>},
                                    {"RandomNormalLike", random_like<true>},
                                    {"RandomUniform", random<false>},
                                    {"RandomUniformLike", random_like<false>},
                                });
}

}  // namespace gk::onnx
