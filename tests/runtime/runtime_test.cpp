#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "base/error.h"
#include "ops/builder.h"
#include "runtime/arena.h"
#include "runtime/executable.h"
#include "targets/cpu/target.h"

namespace gk::runtime {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Arena, BlocksShareMemoryOnlyWhenTheirLivesDoNotMeet) {
  std::mt19937 random(1);
  std::vector<Lifetime> blocks;
  std::size_t total = 0;
  for (int i = 0; i < 400; ++i) {
    const std::size_t first = random() % 300;
    blocks.push_back({random() % 100'000, first, first + random() % 10});
    total += blocks.back().bytes;
  }
  const auto [offsets, bytes] = plan_arena(blocks);
  EXPECT_LT(bytes, total / 10);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    ASSERT_LE(offsets[i] + blocks[i].bytes, bytes);
    for (std::size_t j = 0; j < i; ++j) {
      const bool apart_in_time = blocks[i].last < blocks[j].first || blocks[j].last < blocks[i].first;
      ASSERT_TRUE(apart_in_time || offsets[i] + blocks[i].bytes <= offsets[j] ||
                  offsets[j] + blocks[j].bytes <= offsets[i]);
    }
  }
}

Tensor floats(const std::vector<double>& values) {
  return Tensor::of_doubles(DType::f32, {std::ssize(values)}, values);
}

class ExecutableTest : public testing::Test {
 protected:
  Executable& compile(Value result) {
    module.add_output("y", result);
    return executable.emplace(std::move(module), cpu::make_target());
  }
  Tensor run(const std::vector<Tensor>& inputs) { return executable.value().run(inputs).at(0); }

  ir::Module module;
  ops::Builder b{module, "the node"};
  Value x = b.param("x", {DType::f32, {Expr::symbol("n")}});
  std::optional<Executable> executable;
};

TEST_F(ExecutableTest, AResultThatIsHeldNeverChanges) {
  compile(b.add(x, x));
  std::vector<Tensor> held;
  for (int i = 0; i < 40; ++i) held.push_back(run({floats(std::vector<double>(i % 20, i))}));
  for (int i = 0; i < 40; ++i) EXPECT_EQ(held[i].to_doubles(), std::vector<double>(i % 20, 2 * i));
}

TEST_F(ExecutableTest, ASteadyRunReusesItsMemory) {
  compile(b.add(x, x));
  const Tensor input = floats({1, 2, 3});
  const std::byte* first = run({input}).data();
  const Tensor decoy(DType::f32, {3});
  EXPECT_EQ(run({input}).data(), first);
}

TEST_F(ExecutableTest, AnOutputThatIsAnInputIsACopy) {
  compile(x);
  Tensor input = floats({1, 2});
  const Tensor result = run({input});
  input.set(0, 9);
  EXPECT_THAT(result.to_doubles(), ElementsAre(1, 2));
}

TEST_F(ExecutableTest, DataDecidesASizeBetweenTwoSegments) {
  Value shifted = b.sub(x, b.scalar(DType::f32, 1));
  Value positions = b.make(Op::nonzero, {shifted}, {{"defines", Dims{Expr::fresh("count")}}});
  EXPECT_THAT(compile(b.gather(shifted, positions, 0)).report().notes,
              Contains("nonzero at node \"the node\" runs on the host"));
  EXPECT_THAT(run({floats({3, 1, 5})}).to_doubles(), ElementsAre(2, 4));
  EXPECT_EQ(run({floats({1, 1, 1})}).size(), 0);
}

TEST_F(ExecutableTest, ABadIndexFailsOnlyItsOwnRun) {
  compile(b.gather(x, b.param("i", {DType::i64, {1}}), 0));
  const auto pick = [&](std::int64_t i) {
    return run({floats({1, 2}), Tensor::of_ints(DType::i64, {1}, Ints{i})}).get(0);
  };
  EXPECT_THAT([&] { pick(2); }, ThrowsMessage<Error>(HasSubstr("at node \"the node\" is out of range")));
  EXPECT_EQ(pick(-1), 2);
}

TEST_F(ExecutableTest, NoIndicesIntoAnEmptyTableAreNoFault) {
  Value picked = b.gather(x, b.param("i", {DType::i64, {Expr::symbol("count")}}), 0);
  compile(b.concat({picked, b.full({1}, DType::f32, 7)}, 0));
  EXPECT_THAT(run({floats({}), Tensor(DType::i64, {0})}).to_doubles(), ElementsAre(7));
}

TEST_F(ExecutableTest, AWrongInputIsNamed) {
  compile(b.add(x, x));
  EXPECT_THAT([&] { run({Tensor(DType::f32, {2, 2})}); },
              ThrowsMessage<Error>(HasSubstr("input \"x\" has the wrong shape")));
  EXPECT_THAT([&] { run({}); }, ThrowsMessage<Error>(HasSubstr("takes 1 inputs, but got 0")));
}

TEST_F(ExecutableTest, ThreadsMayShareAProgramAtMixedShapes) {
  compile(b.sub(x, b.reduce(Fn::add, x, {0})));
  std::vector<std::jthread> threads;
  for (int size = 1; size <= 8; ++size) {
    threads.emplace_back([this, size] {
      for (int i = 0; i < 50; ++i)
        EXPECT_THAT(run({floats(std::vector<double>(size, i))}).to_doubles(), Each(i - i * size));
    });
  }
}

}  // namespace
}  // namespace gk::runtime
