#include "api/generate.h"

#include <gmock/gmock.h>

#include "api/program.h"
#include "ops/builder.h"

namespace gk::api {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Ge;
using testing::Lt;

TEST(TypicalSizes, KeepLegalHints) {
  ir::Module module;
  const Expr batch = Expr::symbol("batch", {}, 6);
  ops::Builder(module).param("x", {DType::f32, {batch, 3}});
  EXPECT_EQ(typical_sizes(module)(batch), 6);
}

TEST(TypicalSizes, MoveUntilEveryRequirementHolds) {
  ir::Module module;
  ops::Builder builder(module);
  const Expr past = Expr::symbol("past", {}, 128);
  const Expr length = Expr::symbol("length", {}, 128);
  const Expr total = Expr::symbol("total", {}, 128);
  const Expr side = Expr::symbol("side", {}, 100);
  builder.param("x", {DType::f32, {past, length, total, side}});
  builder.require_at_most(length, 77, "positions");
  builder.require_equal(total, past + length, "the mask");
  builder.require_equal(floor_div(side, 32) * 32, side, "a skip connection");

  const Bindings sizes = typical_sizes(module);
  EXPECT_EQ(sizes(length), 77);
  EXPECT_EQ(sizes(total), sizes(past) + 77);
  EXPECT_EQ(sizes(side), 96);
}

TEST(GeneratedInputs, IndexTheSmallestTableAndRun) {
  ir::Module module;
  ops::Builder builder(module);
  const ir::Value ids = builder.reshape(builder.param("ids", {DType::i32, {10, 20}}), {200});
  builder.param("mask", {DType::boolean, {2}});
  module.add_output("large", builder.gather(builder.param("a", {DType::f32, {1000}}), ids, 0));
  module.add_output("small", builder.gather(builder.param("b", {DType::f32, {2, 7}}), ids, 1));

  const std::vector<Tensor> inputs = generate_inputs(module);
  EXPECT_THAT(inputs[0].to_ints(), AllOf(Each(AllOf(Ge(0), Lt(7))), testing::Contains(6)));
  EXPECT_THAT(inputs[1].to_ints(), ElementsAre(1, 1));
  EXPECT_THAT(inputs[2].to_doubles(), Each(AllOf(Ge(-1), Lt(1))));

  Program program(std::move(module));
  program.compile(get_target("ref"));
  EXPECT_THAT(program.run(inputs)[1].shape(), ElementsAre(2, 200));
}

}  // namespace
}  // namespace gk::api
