#include <gmock/gmock.h>

#include "ops/builder.h"
#include "ref/interpreter.h"
#include "runtime/executable.h"
#include "targets/cpu/target.h"

namespace gk::runtime {
namespace {

using ir::Value;

/// One step of a decoder: keys and values of two heads grow by the new tokens, which attend to them.
class CacheTest : public testing::Test {
 protected:
  struct Step {
    std::vector<DeviceTensor> got;  ///< The attention's result, the keys and the values.
    std::vector<Tensor> wanted;
  };

  static ir::Module make_decoder() {
    ir::Module module;
    ops::Builder b(module);
    Value x = b.param("x", {DType::f32, {1, 2, Expr::symbol("new"), 8}});
    const ir::Type past{DType::f32, {1, 2, Expr::symbol("past"), 8}};
    Value keys = b.concat({b.param("keys", past), b.map(ir::Fn::sin, {x})}, 2);
    Value values = b.concat({b.param("values", past), b.map(ir::Fn::neg, {x})}, 2);
    module.add_output("y", b.make(ir::Op::attention, {x, keys, values}, {{"scale", 0.5}}));
    module.add_output("keys", keys);
    module.add_output("values", values);
    return module;
  }

  Step start() {
    const Tensor empty(DType::f32, {1, 2, 0, 8});
    return {{{}, to_device(device, empty), to_device(device, empty)}, {{}, empty, empty}};
  }

  Step next(const Step& last, std::int64_t tokens = 1) {
    Tensor x(DType::f32, {1, 2, tokens, 8});
    for (std::int64_t i = 0; i < x.size(); ++i) x.set(i, (++count_ * 37 % 101) / 50.0 - 1);
    Step step{program.run(std::vector{to_device(device, x), last.got[1], last.got[2]}),
              ref::run(program.module(), std::vector{x, last.wanted[1], last.wanted[2]})};
    expect_right(step);
    return step;
  }

  void expect_right(const Step& step) {
    for (std::size_t i = 0; i < step.got.size(); ++i) {
      ASSERT_THAT(to_host(device, step.got[i]).to_doubles(),
                  testing::Pointwise(testing::DoubleNear(1e-4), step.wanted[i].to_doubles()));
    }
  }

  static const std::byte* keys_of(const Step& step) { return step.got[1].memory.get(); }

  Executable program{make_decoder(), cpu::make_target()};
  Device& device = program.target().device();

 private:
  int count_ = 0;
};

TEST_F(CacheTest, GrowsInPlaceAndSeldomMoves) {
  Step step = next(start(), 5);
  int moves = 0;
  for (int token = 0; token < 150; ++token) {
    const Step last = std::exchange(step, next(step));
    moves += static_cast<int>(keys_of(step) != keys_of(last));
  }
  EXPECT_EQ(moves, 1);
}

TEST_F(CacheTest, AnOlderCacheIsCopiedAndHeldResultsStay) {
  const Step prompt = next(start(), 3);
  const Step first_beam = next(prompt);
  const Step second_beam = next(prompt);
  EXPECT_EQ(keys_of(first_beam), keys_of(prompt));
  EXPECT_NE(keys_of(second_beam), keys_of(prompt));
  EXPECT_EQ(keys_of(next(second_beam, 2)), keys_of(second_beam));
  for (const Step* held : {&prompt, &first_beam, &second_beam}) expect_right(*held);
}

TEST_F(CacheTest, AResultThatWasDroppedIsOverwritten) {
  const Step prompt = next(start(), 3);
  next(prompt);
  EXPECT_EQ(keys_of(next(prompt)), keys_of(prompt));
}

TEST_F(CacheTest, AnyOtherPastGivesTheRightAnswer) {
  Step step = next(start(), 3);
  step.got[2] = make_dense(device, step.got[2]);
  step = next(step);
  // One buffer as both caches can grow for only one of them.
  step.got[2] = step.got[1];
  step.wanted[2] = step.wanted[1];
  const Step after = next(step);
  EXPECT_NE(after.got[1].memory, after.got[2].memory);
}

}  // namespace
}  // namespace gk::runtime
