// Layers with seeded random sizes and settings. Compiling them is slow, so only a real GPU gets many.
#include <algorithm>
#include <array>
#include <random>

#include "targets/gpu/matmul/layers.h"

namespace gk::gpu::matmul {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}
  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % (high - low + 1));
  }
  std::int64_t among(const Ints& values) { return values[random_() % values.size()]; }
  DType type() { return std::array{f16, f16, f16, DType::bf16, f32}[between(0, 4)]; }

 private:
  std::mt19937 random_;
};

gpu_suite::Shapes random_conv(Graph& g, Dice& dice) {
  const Window window = {.stride = dice.among({1, 1, 1, 2, 3, 9}),
                         .dilation = dice.among({1, 1, 2, 5}),
                         .before = dice.among({0, 0, 1, 4}),
                         .after = dice.among({0, 0, 1, 3}),
                         .groups = dice.among({1, 1, 1, 1, 2, 8})};
  const Ints widths = window.groups > 1 ? Ints{8, 9, 16, 64} : Ints{1, 3, 8, 20, 24, 64, 72, 160};
  Ints weights = {window.groups * dice.among(widths), dice.among(widths)};
  Ints shape = {dice.between(1, 3), window.groups * weights[1]};
  for (std::int64_t axes = dice.among({1, 2, 2, 2}); axes > 0; --axes) {
    weights.push_back(dice.between(1, 4));
    shape.push_back((weights.back() - 1) * window.dilation + dice.between(1, 12 * window.stride));
  }
  g.output(conv(g, g.input(dice.type(), to_dims(shape)), weights, window));
  return {shape};
}

gpu_suite::Shapes random_product(Graph& g, Dice& dice) {
  const std::int64_t m = dice.between(1, dice.among({20, 300, 3000}));
  const std::int64_t n = dice.between(1, 20) * dice.among({1, 8, 32});
  const std::int64_t k =
      dice.between(1, std::max<std::int64_t>(1, 3000000 / (m * n + 10000))) * dice.among({1, 8, 8});
  const DType type = dice.type();
  const Value y = linear(g, g.input(type, {m, k}), n);
  g.output(g.add(y, g.input(type, {m, n})));
  return {{m, k}, {m, n}};
}

class RandomLayers : public gpu_suite::GpuTest {
 protected:
  void check_many(gpu_suite::Shapes (*make)(Graph&, Dice&)) {
    // Google Test's --gtest_shuffle and --gtest_repeat lead to other layers.
    const unsigned first =
        GTEST_FLAG_GET(shuffle) ? 100 * testing::UnitTest::GetInstance()->random_seed() : 0;
    const unsigned count = GetParam() == gpu_suite::Backend::device ? 16 : 1;
    for (unsigned seed = first; seed < first + count; ++seed) {
      SCOPED_TRACE(format("seed {}", seed));
      Graph g;
      Dice dice(seed);
      const gpu_suite::Shapes shapes = make(g, dice);
      check(g, {shapes});
    }
  }
};

TEST_P(RandomLayers, Convolutions) { check_many(random_conv); }
TEST_P(RandomLayers, Products) { check_many(random_product); }

INSTANTIATE_TEST_SUITE_P(Gpu, RandomLayers,
                         testing::Values(gpu_suite::Backend::emulator, gpu_suite::Backend::device),
                         gpu_suite::backend_name);

}  // namespace
}  // namespace gk::gpu::matmul
