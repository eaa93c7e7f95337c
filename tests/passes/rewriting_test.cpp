// The tools that passes are made of: the text form, matchers, the rewrite driver and the verifier.
#include <gmock/gmock.h>

#include "base/error.h"
#include "ir/match.h"
#include "ir/print.h"
#include "ir/rewrite.h"
#include "ops/verify.h"
#include "passes/graph_test.h"

namespace gk::passes {
namespace {

using namespace ir::match;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Text = GraphTest;
using Matching = GraphTest;
using Rewriting = GraphTest;
using Verifying = GraphTest;

TEST_F(Text, FollowsMigraphx) {
  const Value x = b.param("x\n", {DType::f16, {8, 4}});
  module.add_output(
      "y", b.add(b.slice(x, 0, 0, 1),
                 b.constant(Tensor::of_doubles(DType::f16, {1, 4}, std::vector{0.5, 1.0, 2.0, 3.0}))));
  const std::string text = to_string(module);
  EXPECT_THAT(text, HasSubstr(" -> half_type, {8, 4}, {4, 1}\n@1 = slice[axes={0},starts={0},ends={1}](x\\"));
  EXPECT_THAT(text, testing::EndsWith("@2 = @literal{0.5, 1, 2, 3} -> half_type, {1, 4}, {4, 1}\n"
                                      "@3 = add(@1,@2) -> half_type, {1, 4}, {4, 1}\n"
                                      "@4 = @return(@3)\n"));
}

TEST_F(Matching, TriesBothOrdersOnlyWhereTheyCommute) {
  const Value x = input({4});
  const Value w = weight({4});
  const Matcher operands = args(name("@literal").bind("w"), any());
  const auto found = name("add")(operands).match(b.add(x, w));
  EXPECT_EQ(found.value_or(Captures())["w"], w);
  EXPECT_FALSE(name("sub")(operands).match(b.sub(x, w)));
  EXPECT_TRUE(either_arg(0, 1)(name("@literal"), name("@param")).match(b.sub(x, w)));
}

TEST_F(Matching, ALaterBindingRevisesAnEarlierChoice) {
  const Value x = input({4});
  const Value y = input({4});
  const Matcher pattern = map(Fn::sub, {map(Fn::add, {any().bind("a"), any()}), any().bind("a")});
  EXPECT_TRUE(pattern.match(b.sub(b.add(x, y), y)));
  EXPECT_FALSE(pattern.match(b.sub(b.add(x, x), y)));
}

TEST_F(Matching, Combines) {
  const Value turned = b.transpose(apply(Fn::exp, input({4, 3})), {1, 0});
  const Value root = apply(Fn::relu, turned);
  EXPECT_TRUE(arg(0)(used_once(), none_of(standard_shape()),
                     skip(op(Op::transpose))(any_of(name("log"), name("exp"))))
                  .match(root));
  EXPECT_FALSE(all_of(name("relu"), arg(1)(any())).match(root));
}

TEST_F(Rewriting, OffersNewInstructionsToTheRule) {
  module.add_output("y", apply(Fn::sin, input({4})));
  EXPECT_TRUE(ir::rewrite(module, [&](Value value) -> Value {
    if (value->is(Fn::sin)) return apply(Fn::neg, apply(Fn::cos, value->inputs[0]));
    return value->is(Fn::cos) ? apply(Fn::exp, value->inputs[0]) : nullptr;
  }));
  EXPECT_EQ(only("neg")->inputs[0], only("exp"));
}

TEST_F(Rewriting, ADeclinedRuleLeavesNoTrace) {
  const Value x = input({length});
  module.add_output("y", apply(Fn::sin, x));
  EXPECT_FALSE(ir::rewrite(module, [&](Value) {
    EXPECT_TRUE(x->used_once());
    return b.slice(x, 0, 0, 3);
  }));
  EXPECT_TRUE(module.requirements().empty());
}

TEST_F(Rewriting, EndlessRulesAreAnError) {
  module.add_output("y", apply(Fn::sin, input({4})));
  EXPECT_THROW(ir::rewrite(module,
                           [&](Value value) {
                             return value->is(Fn::sin) ? b.remake(*value, value->inputs) : nullptr;
                           }),
               Error);
}

TEST_F(Verifying, NamesAWrongTypeAndAWrongUseList) {
  const Value x = input({4});
  const Value y = apply(Fn::sin, x);
  module.add_output("y", y);
  const auto verify = [&] { ops::verify(module, "tampering"); };
  EXPECT_NO_THROW(verify());
  x->users.clear();
  EXPECT_THAT(verify, ThrowsMessage<Error>(HasSubstr("after tampering: its list of users")));
  y->type.dtype = DType::f16;
  EXPECT_THAT(verify, ThrowsMessage<Error>(HasSubstr("its type should be float_type")));
}

}  // namespace
}  // namespace gk::passes
