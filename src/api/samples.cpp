#include "api/samples.h"

#include <cmath>

#include "api/generate.h"
#include "base/format.h"
#include "ops/builder.h"
#include "ops/builders/quantization.h"
#include "ops/builders/selection.h"

namespace gk::api {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using enum DType;

/// Its hint gets the kernels that real models get.
Expr open_size() { return Expr::symbol("size", {}, 512); }

class Sketch : public ops::Builder {
 public:
  using Builder::Builder;

  Value input(DType type, Dims dims) {
    return param(format("x{}", module().parameters().size()), {type, std::move(dims)});
  }
  Value weights(DType type, const Ints& shape) {
    return constant(generate_tensor(type, shape, module().id_limit()));
  }
  void output(Value value) { module().add_output(format("y{}", module().outputs().size()), value); }

  Value linear(Value x, std::int64_t width) {
    return add(matmul(x, weights(x->dtype(), {x->dim(-1).value(), width})), weights(x->dtype(), {width}));
  }

  /// With a window of 3 by 3.
  Value conv(Value x, std::int64_t channels, std::int64_t stride = 1, std::int64_t groups = 1) {
    return make(Op::conv, {x, weights(x->dtype(), {channels, x->dim(1).value() / groups, 3, 3})},
                {{"strides", Ints{stride, stride}},
                 {"dilations", Ints{1, 1}},
                 {"before", Dims{1, 1}},
                 {"after", Dims{1, 1}},
                 {"groups", groups}});
  }

  Value attention(Value q, const Dims& key_dims, bool causal, Value bias = nullptr) {
    ir::Values operands = {q, input(q->dtype(), key_dims), input(q->dtype(), key_dims)};
    if (bias != nullptr) operands.push_back(broadcast(bias, {q->dim(0), q->dim(1), q->dim(2), key_dims[2]}));
    return make(Op::attention, operands, {{"scale", 4 / std::sqrt(q->dim(3).value())}, {"causal", causal}});
  }

  Value norm(Value x, const Ints& axes) {
    return make(Op::norm, {x}, {{"axes", axes}, {"epsilon", 1e-5}, {"center", true}});
  }
};

/// `draw(sketch, n)` gives the one output, or the last.
template <class Draw>
void add(std::vector<Sample>& samples, std::string name, Ints sizes, const Draw& draw) {
  Sample& sample = samples.emplace_back(Sample{std::move(name), {}, std::move(sizes)});
  Sketch sketch(sample.module, "sample");
  sketch.output(draw(sketch, open_size()));
}

void add_loops(std::vector<Sample>& samples) {
  add(samples, "functions", {1, 37, 9001}, [](Sketch& s, Expr n) {
    const Value x = s.input(f32, {n, 40});
    Value sum = s.map(Fn::sqrt, {s.map(Fn::abs, {x})});
    for (const Fn fn : {Fn::exp, Fn::sin, Fn::tanh, Fn::erf, Fn::gelu}) sum = s.add(sum, s.map(fn, {x}));
    return s.div(sum, s.map(Fn::sigmoid, {s.swap_axes(s.input(f32, {40, n}), 0, 1)}));
  });
  add(samples, "conversions", {3, 70, 9001}, [](Sketch& s, Expr n) {
    const Value x = s.mul(s.input(f32, {n, 16}), s.scalar(f32, 512));
    for (const DType type : {i8, f8e4m3fn}) s.output(ops::round_to_quantized(s, x, nullptr, type));
    return s.convert(x, bf16);
  });
  add(samples, "gather and scatter", {1, 50, 3001}, [](Sketch& s, Expr n) {
    const Value indices = s.convert(s.input(u8, {n}), i64);
    const Value rows = s.gather(s.weights(f32, {256, 12}), indices, 0);
    return s.make(Op::scatter, {s.input(f32, {256, 12}), indices, rows}, {{"combine", Fn::max}});
  });
  add(samples, "row reductions", {1, 9, 3001}, [](Sketch& s, Expr n) {
    s.output(s.norm(s.input(f16, {n, 776}), {1}));
    return s.softmax(s.input(f32, {3, n}), 1);
  });
  add(samples, "column reductions", {5, 700, 100001},
      [](Sketch& s, Expr n) { return s.reduce(Fn::add, s.map(Fn::abs, {s.input(f32, {n, 24})}), {0}); });
  add(samples, "windows", {7, 901},
      [](Sketch& s, Expr n) { return s.conv(s.input(f16, {1, 16, n, 11}), 16, 2, 16); });
  add(samples, "group norm", {33, 450, 40001}, [](Sketch& s, Expr n) {
    const Value x = s.swap_axes(s.input(f16, {2, n, 80}), 1, 2);
    const Value y =
        s.make(Op::norm, {x}, {{"axes", Ints{1, 2}}, {"epsilon", 1e-5}, {"center", true}, {"groups", 8}});
    return s.map(Fn::silu, {s.swap_axes(y, 1, 2)});
  });
  add(samples, "scan and top-k", {70, 1501, 200001}, [](Sketch& s, Expr n) {
    const Value x = s.input(f32, {2, n});
    s.output(s.make(Op::scan, {x}, {{"fn", Fn::add}, {"axis", 1}}));
    return s.make(Op::topk, {x}, {{"axis", 1}, {"k", min(n, 50)}, {"largest", true}});
  });
  add(samples, "sorting and suppressing boxes", {70, 601, 6001}, [](Sketch& s, Expr n) {
    const Value corners = s.input(f32, {1, n, 4});
    return ops::non_max_suppression(s, corners, s.input(f32, {1, 2, n}), s.integer(300), s.scalar(f32, 0.5),
                                    s.scalar(f32, -0.5));
  });
}

void add_products(std::vector<Sample>& samples) {
  for (const auto& [name, element] : {std::pair{"f16", f16}, {"bf16", bf16}, {"f32", f32}}) {
    const DType type = element;
    add(samples, format("product in {}", name), {3, 41, 150, 20001}, [&](Sketch& s, Expr n) {
      return s.map(Fn::relu, {s.add(s.linear(s.input(type, {n, 72}), 136), s.input(type, {n, 136}))});
    });
  }
  add(samples, "product with long sums", {9, 260, 38001},
      [](Sketch& s, Expr n) { return s.linear(s.input(f16, {n, 1032}), 256); });
  add(samples, "product of transposed operands", {1, 37, 4001}, [](Sketch& s, Expr n) {
    return s.matmul(s.swap_axes(s.input(f16, {2, n, 40}), 1, 2), s.input(f16, {2, n, 21}));
  });
  add(samples, "gated product", {2, 77, 20001}, [](Sketch& s, Expr n) {
    const Value both = s.linear(s.input(f16, {n, 64}), 192);
    return s.mul(s.slice(both, 1, 0, 96), s.map(Fn::silu, {s.slice(both, 1, 96, 96)}));
  });
  add(samples, "convolution in f16", {3, 20, 2501},
      [](Sketch& s, Expr n) { return s.map(Fn::relu, {s.conv(s.input(f16, {1, 16, n, 13}), 72)}); });
  add(samples, "convolution in f32, with groups", {9, 2501},
      [](Sketch& s, Expr n) { return s.conv(s.input(f32, {2, 15, n, 9}), 30, 2, 3); });
  for (const auto& [name, element] : {std::pair{"int8", i8}, {"fp8", f8e4m3fn}}) {
    const DType type = element;
    add(samples, format("product in {}", name), {1, 67, 9001}, [&](Sketch& s, Expr n) {
      return s.convert(
          s.mul(s.make(Op::matmul, {s.input(type, {n, 96}), s.weights(type, {96, 48})}, {{"type", f32}}),
                s.scalar(f32, 0x1p-6)),
          f16);
    });
  }
  add(samples, "product with 4-bit weights", {1, 19, 2001}, [](Sketch& s, Expr n) {
    return s.make(Op::matmul, {s.input(f16, {n, 256}), s.weights(u8, {128, 48}), s.weights(f16, {4, 48})},
                  {{"int4_group", 64}});
  });
}

void add_attention(std::vector<Sample>& samples) {
  add(samples, "attention in f16, with a mask", {7, 150, 1101}, [](Sketch& s, Expr n) {
    const Value mask = s.input(f32, {n});
    return s.attention(s.input(f16, {1, 2, n, 64}), {1, 2, n, 64}, false, mask);
  });
  add(samples, "attention in bf16, causal", {1, 90, 1101},
      [](Sketch& s, Expr n) { return s.attention(s.input(bf16, {1, 2, n, 128}), {1, 1, n, 128}, true); });
  add(samples, "attention in f32", {5, 70, 701},
      [](Sketch& s, Expr n) { return s.attention(s.input(f32, {1, 1, n, 72}), {1, 1, n, 72}, false); });
  add(samples, "attention for one token", {1, 701, 9001},
      [](Sketch& s, Expr n) { return s.attention(s.input(f16, {1, 4, 1, 64}), {1, 2, n, 64}, true); });
}

}  // namespace

std::vector<Tensor> Sample::inputs(std::int64_t size) const {
  std::vector<Tensor> tensors;
  for (const Value parameter : module.parameters()) {
    Ints shape;
    for (const Expr dim : parameter->dims()) shape.push_back(dim.constant().value_or(size));
    tensors.push_back(generate_tensor(parameter->dtype(), shape, size + tensors.size()));
  }
  return tensors;
}

std::vector<Sample> kernel_samples() {
  std::vector<Sample> samples;
  add_loops(samples);
  add_products(samples);
  add_attention(samples);
  return samples;
}

std::vector<Sample> speed_samples() {
  std::vector<Sample> samples;
  add(samples, "product", {8192}, [](Sketch& s, Expr n) { return s.linear(s.input(f16, {n, 4096}), 4096); });
  add(samples, "convolution", {32},
      [](Sketch& s, Expr n) { return s.conv(s.input(f16, {n, 256, 32, 32}), 256); });
  add(samples, "attention", {4096},
      [](Sketch& s, Expr n) { return s.attention(s.input(f16, {2, 10, n, 64}), {2, 10, n, 64}, false); });
  add(samples, "sum", {8192}, [](Sketch& s, Expr n) {
    const Value x = s.input(f32, {n, 4096});
    return s.add(x, s.input(f32, {n, 4096}));
  });
  return samples;
}

}  // namespace gk::api
