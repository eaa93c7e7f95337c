// Tensors that kernels write where they are needed, with no copy.
#include "gpu_suite/graph.h"
#include "ops/builders/resize.h"
#include "ops/fold.h"
#include "ref/interpreter.h"

namespace gk::gpu_suite {
namespace {

constexpr DType kHalf = DType::f16;

GK_GPU_SUITE(InPlace);

TEST_P(InPlace, ACacheGrowsTokenByToken) {
  ir::Module module;
  ops::Builder b(module);
  Value x = b.param("x", {kHalf, {1, 2, Expr::symbol("new"), 64}});
  const ir::Type past{kHalf, {1, 2, Expr::symbol("past"), 64}};
  Value keys = b.concat({b.param("keys", past), b.map(ir::Fn::abs, {x})}, 2);
  Value values = b.concat({b.param("values", past), b.map(ir::Fn::neg, {x})}, 2);
  module.add_output("y", b.make(Op::attention, {x, keys, values}, {{"scale", 0.125}, {"causal", true}}));
  module.add_output("keys", keys);
  module.add_output("values", values);
  runtime::Executable program(std::move(module), target());
  if (!runs()) return;

  runtime::Device& device = target()->device();
  Inputs wanted{{}, Tensor(kHalf, {1, 2, 0, 64}), Tensor(kHalf, {1, 2, 0, 64})};
  std::vector<runtime::DeviceTensor> got = program.place(wanted);
  int moves = 0;
  // The steps change in length, so that guesses of the next one fail, and they outgrow the first buffer.
  for (const std::int64_t tokens : {119, 1, 1, 1, 2, 1, 1, 1, 1, 1, 1, 1}) {
    wanted[0] = random_tensor(kHalf, {1, 2, tokens, 64}, wanted[1].shape()[2]);
    got[0] = runtime::to_device(device, wanted[0]);
    const std::byte* before = got[1].memory.get();
    got = program.run(got);
    wanted = ref::run(program.module(), wanted);
    moves += static_cast<int>(got[1].memory.get() != before);
    for (std::size_t i = 0; i < got.size(); ++i) ASSERT_TRUE(is_close(to_host(device, got[i]), wanted[i]));
  }
  EXPECT_EQ(moves, 1);
}

TEST_P(InPlace, ACacheThatIsCutShortIsCopied) {
  ir::Module module;
  ops::Builder b(module);
  Value past = b.param("past", {kHalf, {2, Expr::symbol("past"), 8}});
  Value x = b.param("x", {kHalf, {2, 1, 8}});
  const Expr kept = min(ops::read_sizes(b, b.param("kept", {DType::i64, {}}))[0], past->dim(1));
  module.add_output("present", b.concat({b.slice(past, 1, 0, kept), x}, 1));
  runtime::Executable program(std::move(module), target());
  if (!runs()) return;

  runtime::Device& device = target()->device();
  Tensor wanted = random_tensor(kHalf, {2, 3, 8}, 0);
  runtime::DeviceTensor got = program.place(Inputs{wanted})[0];
  unsigned seed = 0;
  for (const std::int64_t rows : {3, 4, 5, 2, 3, 4, 0, 1}) {
    const Inputs inputs{wanted, random_tensor(kHalf, {2, 1, 8}, ++seed),
                        Tensor::of_ints(DType::i64, {}, Ints{rows})};
    const runtime::DeviceTensor before = got;
    got = program.run(
        std::vector{got, runtime::to_device(device, inputs[1]), runtime::to_device(device, inputs[2])})[0];
    EXPECT_EQ(got.memory == before.memory, rows == before.shape[1]);
    EXPECT_TRUE(is_close(to_host(device, before), wanted));
    wanted = ref::run(program.module(), inputs)[0];
    ASSERT_TRUE(is_close(to_host(device, got), wanted));
  }
}

TEST_P(InPlace, ProductsWriteIntoAConcatAndReadPartOfIt) {
  ir::Module module;
  ops::Builder b(module);
  const Expr batch = Expr::symbol("batch");
  unsigned seed = 0;
  const auto dense = [&](Value x) { return b.matmul(x, b.constant(random_tensor(kHalf, {32, 32}, ++seed))); };
  Value image = dense(b.param("image", {kHalf, {batch, 70, 32}}));
  Value text = dense(b.param("text", {kHalf, {batch, Expr::symbol("length"), 32}}));
  Value both = dense(b.concat({image, text}, 1));
  module.add_output("y", dense(b.slice(both, 1, 0, 70)));
  check(module, {{{2, 70, 32}, {2, 5, 32}}, {{1, 70, 32}, {1, 0, 32}}}, 1e-2);
  EXPECT_EQ(report_.kernels, 4);
}

TEST_P(InPlace, ResizedPooledAndProjectedPiecesAreWrittenForAConvolution) {
  Graph g;
  const auto image = [&](Value pixels) { return g.transpose(pixels, {0, 3, 1, 2}); };
  const Value coarse = image(g.input(kHalf, {kN, 3, 2, 8}));
  const Value resized =
      ops::resize(g, coarse, {{2, 5}, {3, 6}}, {.filter = ops::ResizeOptions::Filter::linear});
  const Value windows = g.make(
      Op::window, {image(g.input(kHalf, {kN, 10, 12, 8}))},
      {{"sizes", Dims{2, 2}}, {"strides", Ints{2, 2}}, {"dilations", Ints{1, 1}}, {"counts", Dims{5, 6}}});
  const Value pooled = g.reshape(g.reduce(Fn::max, windows, {4, 5}), {kN, 8, 5, 6});
  const Value tokens = g.matmul(g.input(kHalf, {kN, 30, 16}), g.weights(kHalf, {16, 16}));
  const Value all = g.concat({resized, pooled, g.reshape(g.swap_axes(tokens, 1, 2), {kN, 16, 5, 6})}, 1);
  g.output(g.make(Op::conv, {all, g.weights(kHalf, {16, 32, 1, 1})},
                  {{"strides", Ints{1, 1}},
                   {"dilations", Ints{1, 1}},
                   {"before", Dims{0, 0}},
                   {"after", Dims{0, 0}},
                   {"groups", 1}}));
  check(g, {{{3, 3, 2, 8}, {3, 10, 12, 8}, {3, 30, 16}}}, 1e-2);
  EXPECT_EQ(report_.kernels, 4);
}

TEST_P(InPlace, EachLayerOfADenseBlockAddsToOneBuffer) {
  ir::Module module;
  ops::Builder b(module);
  unsigned seed = 0;
  const auto dense = [&](Value x) {
    return b.matmul(x, b.constant(random_tensor(kHalf, {x->dim(1).value(), 16}, ++seed)));
  };
  ir::Values features{dense(b.param("x", {kHalf, {Expr::symbol("batch"), 16}}))};
  for (int i = 0; i < 3; ++i) features.push_back(dense(b.concat(features, 1)));
  module.add_output("y", dense(b.concat(features, 1)));
  check(module, {{{37, 16}}, {{1, 16}}}, 1e-2);
  EXPECT_EQ(report_.kernels, 5);
}

}  // namespace
}  // namespace gk::gpu_suite
