// Fourier transforms and their windows.
#include "import/onnx/operators/families.h"
#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"
#include "ops/builders/signal.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

Expr size_input(Node& node, std::size_t index) {
  return ops::read_sizes(node.builder(), node.scalar_input(index))[0];
}

/// Along the last axis but one.
Value transform(Node& node, Value x) {
  const bool inverse = node.flag("inverse");
  const bool one_sided = node.flag("onesided");
  const Expr natural = inverse && one_sided ? 2 * (x->dim(-2) - 1) : x->dim(-2);
  return ops::dft(node.builder(), x, node.has_input(1) ? size_input(node, 1) : natural, inverse, one_sided);
}

Value dft_along(Node& node, std::int64_t axis) {
  Builder& b = node.builder();
  Value x = node.input(0);
  axis = ops::normalize_axis(axis, x->rank());
  if (axis == x->rank() - 1)
    invalid("its axis must not be the last, which holds the real and imaginary parts");
  return ops::move_axis(b, transform(node, ops::move_axis(b, x, axis, -2)), -2, axis);
}

/// Whatever the axis, the operand can be seen as [before, samples, after, parts].
Value dft_along(Node& node, Value axis) {
  Builder& b = node.builder();
  Value x = node.input(0);
  axis = ops::wrap_negative(b, axis, x->rank());
  Value sizes = b.size_values(ops::dim_range(x->dims(), 0, x->rank() - 1));
  Value axes = b.iota(x->rank() - 1);
  Value is_chosen = b.map(Fn::equal, {axes, axis});
  b.make(Op::check, {b.reshape(b.reduce(Fn::max, is_chosen, {0}), {})},
         {{"message", "its axis is out of range"}});
  const auto span = [&](Value mask) {
    return ops::read_sizes(b, b.reduce(Fn::mul, b.select(mask, sizes, b.integer(1)), {0}))[0];
  };
  const Dims seen{span(b.map(Fn::less, {axes, axis})), span(is_chosen), span(b.map(Fn::less, {axis, axes})),
                  x->dim(-1)};
  Value y = b.swap_axes(transform(node, b.swap_axes(b.reshape(x, seen), 1, 2)), 1, 2);
  return b.reshape(
      y, ops::joined(ops::read_sizes(b, b.select(is_chosen, b.size_value(y->dim(1)), sizes)), {y->dim(3)}));
}

Value dft_by_attribute(Node& node) { return dft_along(node, node.integer("axis", 1)); }

Value dft(Node& node) {
  if (!node.has_input(2)) return dft_along(node, -2);
  Value axis = node.scalar_input(2);
  const std::optional<Tensor> known = ops::known_tensor(axis);
  return known ? dft_along(node, known->get_int(0)) : dft_along(node, axis);
}

Value stft(Node& node) {
  // PyTorch leaves out the last axis of a real signal.
  Value x = node.input(0)->rank() == 2 ? node.builder().unsqueeze(node.input(0), 2) : node.input(0, 3);
  Value window = node.has_input(2) ? node.input(2, 1) : nullptr;
  const Expr natural = window != nullptr ? window->dim(0) : x->dim(1);
  const Expr length = node.has_input(3) ? size_input(node, 3) : natural;
  return ops::stft(node.builder(), x, size_input(node, 1), length, window, node.flag("onesided", true));
}

Value window(Node& node, const std::vector<double>& coefficients) {
  const Expr size = size_input(node, 0);
  Value values =
      ops::cosine_window(node.builder(), size, node.flag("periodic", true) ? size : size - 1, coefficients);
  return node.builder().convert(values, node.dtype("output_datatype", DType::f32));
}

Value blackman(Node& node) { return window(node, {0.42, -0.5, 0.08}); }
Value hann(Node& node) { return window(node, {0.5, -0.5}); }
Value exact_hamming(Node& node) { return window(node, {25.0 / 46, -21.0 / 46}); }
Value hamming(Node& node) { return window(node, {node.real("alpha", 0.54), -node.real("beta", 0.46)}); }

Value mel_weight_matrix(Node& node) {
  Value weights = ops::mel_weights(node.builder(), size_input(node, 0), size_input(node, 1),
                                   node.scalar_input(2), node.scalar_input(3), node.scalar_input(4));
  return node.builder().convert(weights, node.dtype("output_datatype", DType::f32));
}

}  // namespace

void add_signals(Registry& registry) {
  registry.add(standard_domain, {
                                    {"BlackmanWindow", blackman},
                                    {"DFT", dft_by_attribute},
                                    {"DFT", dft, 20},
                                    {"HammingWindow", exact_hamming},
                                    {"HammingWindow", hamming, 29},
                                    {"HannWindow", hann},
                                    {"MelWeightMatrix", mel_weight_matrix},
                                    {"STFT", stft},
                                });
}

}  // namespace gk::onnx
