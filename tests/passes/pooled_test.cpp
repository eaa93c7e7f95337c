#include "passes/graph_test.h"

namespace gk::passes {
namespace {

class PooledPrecision : public GraphTest {
 protected:
  Value linear(Value x) { return b.matmul(x, weight({x->dim(-1).value(), 16})); }
  Value pooled(Value x) {
    const Value pairs =
        b.make(ir::Op::window, {x},
               {{"sizes", Dims{2}}, {"strides", Ints{2}}, {"dilations", Ints{1}}, {"counts", Dims{8}}});
    return b.mul(b.squeeze(b.reduce(Fn::add, pairs, {2}), 2), scalar(0.5));
  }
};

TEST_F(PooledPrecision, AnAveragePoolDoesNotWidenTheActivationsThatItIsJoinedTo) {
  const Value x = linear(input({batch, 16}));
  quantize({linear(b.concat({pooled(x), x}, 1))});
  EXPECT_EQ(only("concat")->dtype(), DType::f16);
}

TEST_F(PooledPrecision, AnAverageOfSquaresDoes) {
  const Value x = linear(input({batch, 16}));
  quantize({linear(b.concat({pooled(b.mul(x, x)), x}, 1))});
  EXPECT_EQ(only("concat")->dtype(), DType::f32);
}

}  // namespace
}  // namespace gk::passes
