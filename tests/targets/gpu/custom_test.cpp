// Custom operators between kernels, in the device's memory.
#include "runtime/custom.h"

#include <cstring>

#include "gpu_suite/suite.h"
#include "ops/builder.h"

namespace gk::gpu_suite {
namespace {

/// Exchanges the two halves of its first operand into its second.
class SwapHalves final : public runtime::DeviceOperator {
 public:
  bool wants_device() const override { return true; }

  Tensor compute(std::span<const Tensor> inputs) const override {
    const std::size_t half = inputs[0].bytes() / 2;
    std::memcpy(inputs[1].data(), inputs[0].data() + half, half);
    std::memcpy(inputs[1].data() + half, inputs[0].data(), half);
    return inputs[1];
  }

  runtime::DeviceTensor compute_on(runtime::Device& device,
                                   std::span<const runtime::DeviceTensor> inputs) const override {
    const std::size_t half = runtime::byte_count(inputs[0].type, inputs[0].shape) / 2;
    device.copy(inputs[1].memory.get(), inputs[0].memory.get() + half, half);
    device.copy(inputs[1].memory.get() + half, inputs[0].memory.get(), half);
    ++device_calls;
    return inputs[1];
  }

  mutable int device_calls = 0;
};

GK_GPU_SUITE(CustomOperators);

TEST_P(CustomOperators, StayOnTheDeviceAndSpareOperandsThatOthersRead) {
  const auto op = std::make_shared<SwapHalves>();
  ref::register_custom("swap_halves", op);
  ir::Module module;
  ops::Builder b(module);
  const Dims dims{2, Expr::symbol("n")};
  const auto swapped = [&](ir::Value x, ir::Value room) {
    return b.make(ir::Op::custom, {x, room},
                  {{"name", "swap_halves"},
                   {"dims", dims},
                   {"type", DType::f32},
                   {"writes", Ints{1}},
                   {"defines", Dims{}}});
  };
  const ir::Value x = b.map(ir::Fn::exp, {b.param("x", {DType::f32, dims})});
  const ir::Value once = swapped(x, b.make(ir::Op::buffer, {}, {{"dims", dims}, {"type", DType::f32}}));
  module.add_output("y", b.sub(swapped(b.mul(once, once), x), x));
  check(module, {{{2, 5}}, {{2, 300}}});
  EXPECT_TRUE(report_.notes.empty());
  EXPECT_EQ(op->device_calls > 0, runs());
}

}  // namespace
}  // namespace gk::gpu_suite
