// The corners of each operator's meaning. ONNX's node tests cover the ordinary cases.
#include "ref/interpreter.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "base/error.h"
#include "ops/builders/control_flow.h"
#include "ops/builders/selection.h"
#include "ops/fold.h"

namespace gk::ref {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

constexpr std::int64_t lowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t highest = std::numeric_limits<std::int64_t>::max();

class Reference : public testing::Test {
 protected:
  Value input(const Tensor& data, const Dims& dims) {
    inputs.push_back(data);
    return b.param(format("x{}", inputs.size()), {data.type(), dims});
  }
  Value ints(DType type, const Ints& values) {
    return input(Tensor::of_ints(type, {std::ssize(values)}, values), {std::ssize(values)});
  }
  Value reals(DType type, const std::vector<double>& values) {
    return input(Tensor::of_doubles(type, {std::ssize(values)}, values), {std::ssize(values)});
  }
  Tensor result(Value value) {
    module.add_output("y", value);
    return run(module, inputs).back();
  }
  std::string refusal(Value value) {
    try {
      result(value);
    } catch (const Error& error) {
      return error.kind() == ErrorKind::invalid_input ? error.what() : "another kind of error";
    }
    return "no error";
  }

  const Expr n = Expr::symbol("n");
  ir::Module module;
  ops::Builder b{module, "my node"};
  std::vector<Tensor> inputs;
};

TEST_F(Reference, IntegerDivisionNeverTraps) {
  const Values operands{ints(DType::i64, {lowest, 7, -7, highest}), ints(DType::i64, {-1, 0, 2, 1})};
  EXPECT_THAT(result(b.map(Fn::div, operands)).to_ints(), ElementsAre(lowest, 0, -3, highest));
  EXPECT_THAT(result(b.map(Fn::rem, operands)).to_ints(), ElementsAre(0, 0, -1, 0));
}

TEST_F(Reference, UnsignedIntegersKeepTheirTopBit) {
  const Values operands{ints(DType::u64, {-2, 1}), ints(DType::u64, {2, -1})};
  EXPECT_THAT(result(b.map(Fn::less, operands)).to_ints(), ElementsAre(0, 1));
  EXPECT_THAT(result(b.map(Fn::div, operands)).to_ints(), ElementsAre(highest, 0));
  EXPECT_THAT(result(b.reduce(Fn::max, operands[0], {0})).to_ints(), ElementsAre(-2));
}

TEST_F(Reference, NarrowIntegersWrapAndShiftOut) {
  const Values operands{ints(DType::i8, {100, -100, -1, 2}), ints(DType::i8, {2, 8, -3, 100})};
  EXPECT_THAT(result(b.map(Fn::mul, operands)).to_ints(), ElementsAre(-56, -32, 3, -56));
  EXPECT_THAT(result(b.map(Fn::shift_right, operands)).to_ints(), ElementsAre(25, -1, -1, 0));
  EXPECT_THAT(result(b.map(Fn::pow, operands)).to_ints(), ElementsAre(16, 0, -1, 0));
}

TEST_F(Reference, ExtremesPassNanOn) {
  Value x = reals(DType::f32, {1, NAN, 3});
  EXPECT_THAT(result(b.map(Fn::min, {b.scalar(DType::f32, 2), x})).to_doubles(), ElementsAre(1, IsNan(), 2));
  EXPECT_THAT(result(b.reduce(Fn::max, x, {0})).to_doubles(), ElementsAre(IsNan()));
}

TEST_F(Reference, SumsAreRoundedOnce) {
  Value sum = b.reduce(Fn::add, reals(DType::f16, {2048, 1, 1, 1, 1}), {0});
  EXPECT_THAT(result(sum).to_doubles(), ElementsAre(2052));
}

TEST_F(Reference, ReducingNothingGivesTheIdentity) {
  EXPECT_THAT(result(b.reduce(Fn::max, ints(DType::i16, {}), {0})).to_ints(), ElementsAre(-32768));
  EXPECT_THAT(result(b.reduce(Fn::min, reals(DType::f32, {}), {0})).to_doubles(), ElementsAre(INFINITY));
  EXPECT_THAT(result(b.reduce(Fn::min, ints(DType::boolean, {}), {0})).to_ints(), ElementsAre(1));
}

TEST_F(Reference, TopKKeepsTiesInOrder) {
  Value x = reals(DType::f32, {2, 5, NAN, 5, 2});
  EXPECT_THAT(result(b.make(Op::topk, {x}, {{"axis", 0}, {"k", Expr(4)}, {"largest", true}})).to_ints(),
              ElementsAre(2, 1, 3, 0));
}

TEST_F(Reference, ALoopCarriesAndStacks) {
  const ops::Step step = [](ops::Builder& inner, Value i, const Values& sum, const Values& x) {
    return Values{inner.add(sum[0], inner.gather(x[0], i, 0)), sum[0]};
  };
  Value x = input(Tensor::of_ints(DType::i64, {3}, Ints{1, 2, 3}), {n});
  const Values results = ops::repeat(b, n, {b.integer(10)}, {x}, step);
  EXPECT_THAT(result(results[0]).to_ints(), ElementsAre(16));
  EXPECT_THAT(result(results[1]).to_ints(), ElementsAre(10, 11, 13));
  inputs[0] = Tensor(DType::i64, {0});
  EXPECT_THAT(result(results[0]).to_ints(), ElementsAre(10));
  EXPECT_THAT(result(results[1]).shape(), ElementsAre(0));
}

TEST_F(Reference, AWrongInputIsNamedWithTheSizesKnown) {
  Value x = input(Tensor::of_ints(DType::i64, {2}, Ints{1, 2}), {n});
  const std::string message = refusal(b.add(x, input(Tensor::of_ints(DType::i64, {1}, Ints{1}), {n})));
  EXPECT_THAT(message, testing::AllOf(HasSubstr("x2"), HasSubstr("n = 2"), HasSubstr("{1}")));
}

TEST_F(Reference, AnIndexOutOfRangeNamesTheNode) {
  const std::string message = refusal(b.gather(ints(DType::i32, {1, 2}), ints(DType::i64, {-2, -3}), 0));
  EXPECT_THAT(message, testing::AllOf(HasSubstr("my node"), HasSubstr("index -3")));
}

TEST_F(Reference, ARequirementOnASizeFromDataIsChecked) {
  Value positions = ops::nonzero_positions(b, ints(DType::i32, {1, 0, 1}));
  EXPECT_THAT(refusal(b.reshape(positions, {3})), HasSubstr("my node"));
}

TEST_F(Reference, ANegativeSizeFromDataIsRefused) {
  EXPECT_THAT(refusal(b.iota(ops::read_sizes(b, ints(DType::i64, {-4}))[0])), HasSubstr("but is -4"));
}

TEST_F(Reference, OnlyASeedRepeatsRandomNumbers) {
  ir::Attributes attributes{{"dims", Dims{1000}}, {"type", DType::bf16}, {"normal", false}};
  Value free = b.make(Op::random, {}, attributes);
  attributes.set({"seed", 1});
  Value seeded = b.make(Op::random, {}, attributes);
  EXPECT_NE(result(free).to_doubles(), result(free).to_doubles());
  EXPECT_EQ(result(seeded).to_doubles(), result(seeded).to_doubles());
  EXPECT_THAT(result(seeded).to_doubles(), testing::Each(testing::AllOf(testing::Ge(0), testing::Lt(1))));
}

}  // namespace
}  // namespace gk::ref
