#include "ir/module.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "ops/builder.h"

namespace gk::ir {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

class ModuleTest : public testing::Test {
 protected:
  Value input(const Dims& dims) { return b.param("x", {DType::f32, dims}); }

  Module module;
  ops::Builder b{module, "node"};
  Expr n = Expr::symbol("n");
};

TEST_F(ModuleTest, ReplacingRemovesWhatIsLeftDead) {
  Value x = input({n});
  Value inner = b.map(Fn::exp, {x});
  Value outer = b.map(Fn::log, {inner});
  Value sum = b.add(outer, outer);
  module.add_output("y", sum);
  module.replace(outer, x);
  EXPECT_TRUE(module.is_removed(inner));
  EXPECT_THAT(x->users, ElementsAre(sum, sum));
  EXPECT_THAT(module.sorted(), ElementsAre(x, sum));
}

TEST_F(ModuleTest, ASizeIsReadBeforeItIsUsed) {
  const Expr count = Expr::fresh("count");
  Value given = b.param("count", {DType::i64, {}});
  Value reader = b.make(Op::read_size, {given}, {{"defines", Dims{count}}});
  Value range = b.iota(count);
  module.add_output("y", range);
  module.remove_dead_code();
  EXPECT_THAT(module.sorted(), ElementsAre(given, reader, range));
  EXPECT_EQ(module.clone().sorted().size(), 3);
}

TEST_F(ModuleTest, SortsAVeryLongChain) {
  Value value = input({4});
  for (int i = 0; i < 200'000; ++i)
    value = module.add({.op = Op::convert, .inputs = {value}, .type = value->type});
  module.add_output("y", value);
  EXPECT_EQ(module.sorted().back(), value);
}

TEST_F(ModuleTest, ImpossibleShapesFailAtOnce) {
  EXPECT_THAT([&] { b.matmul(input({n, 3}), input({4, 5})); },
              ThrowsMessage<Error>(HasSubstr("inner dimensions")));
  EXPECT_THAT([&] { b.add(input({2}), input({3})); }, ThrowsMessage<Error>(HasSubstr("do not broadcast")));
  EXPECT_THAT([&] { b.reshape(input({6}), {4, 2}); }, ThrowsMessage<Error>(HasSubstr("cannot reshape")));
}

TEST_F(ModuleTest, DoubtfulShapesAreCheckedWhenKnown) {
  Value table = input({512});
  EXPECT_EQ(b.add(input({n}), b.slice(table, 0, 0, min(n, 512)))->dims(), Dims{n});
  Bindings sizes;
  sizes.set(n, 512);
  EXPECT_TRUE(module.requirements().at(0).holds(sizes));
  sizes.set(n, 513);
  EXPECT_THAT([&] { module.requirements().at(0).check(sizes); }, ThrowsMessage<Error>(HasSubstr("n = 513")));
}

TEST_F(ModuleTest, TwoSymbolsBroadcastEitherWay) {
  const Expr m = Expr::symbol("m");
  Value x = input({n});
  Value y = input({m});
  const Expr both = b.add(x, y)->dim(0);
  EXPECT_EQ(b.add(y, x)->dim(0), both);
  for (const auto [first, second, result] : {std::array{1, 3, 3}, {3, 1, 3}, {0, 1, 0}, {1, 0, 0}}) {
    Bindings sizes;
    sizes.set(n, first);
    sizes.set(m, second);
    EXPECT_EQ(sizes(both), result);
    for (const Requirement& requirement : module.requirements()) EXPECT_TRUE(requirement.holds(sizes));
  }
}

}  // namespace
}  // namespace gk::ir
