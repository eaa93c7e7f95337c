// Operators that the host runs for other targets, and kernels for a GPU.
#include <gmock/gmock.h>

#include <cmath>

#include "base/error.h"
#include "gpu_suite/graph.h"
#include "ops/builders/selection.h"

namespace gk::gpu_suite {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Lt;
using ::testing::SizeIs;
using ::testing::ThrowsMessage;

GK_GPU_SUITE(Offload);

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) values[i] = tensor.get(i);
  return values;
}

double mean_product(const std::vector<double>& a, const std::vector<double>& b, std::size_t lag = 0) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += a[i] * b[(i + lag) % b.size()];
  return sum / static_cast<double>(a.size());
}

TEST_P(Offload, NonzeroLeavesTheHostOnlyItsCount) {
  Graph g;
  const Value x = g.input(DType::f32, {kN, kM});
  g.output(ops::nonzero(g, g.map(Fn::relu, {x})));
  Tensor odd(DType::f32, {1, 4});
  for (std::int64_t i = 0; const double value : {-0.0, std::nan(""), -1.0, 1e-30}) odd.set(i++, value);
  std::vector<Inputs> runs{{odd}, {Tensor::of_ints(DType::f32, {1, 2}, Ints{0, 0})}};
  for (const Ints& shape : {Ints{0, 3}, {1, 1}, {7, 1301}})
    runs.push_back({random_tensor(DType::f32, shape, 1)});
  check_on(g, runs);
  EXPECT_THAT(report_.notes, ElementsAre(HasSubstr("read_size")));
}

TEST_P(Offload, SuppressionKeepsTheSameBoxes) {
  Graph g;
  const Expr classes = Expr::symbol("classes");
  const Value corners = g.input(DType::f32, {kN, kM, 4});
  const Value scores = g.input(DType::f16, {kN, classes, kM});
  const Value limit = g.input(DType::i64, {});
  const Value overlap = g.input(DType::f32, {});
  g.output(ops::non_max_suppression(g, corners, scores, limit, overlap, g.scalar(DType::f32, -0.5)));

  std::vector<Inputs> runs;
  const auto add_run = [&](const Ints& shape, std::int64_t most, double threshold) {
    Inputs& run = runs.emplace_back(Inputs{
        random_tensor(DType::f32, {shape[0], shape[2], 4}, runs.size()), random_tensor(DType::f16, shape, 9),
        Tensor::of_ints(DType::i64, {}, Ints{most}), Tensor(DType::f32, {})});
    run[3].set(0, threshold);
    if (run[1].size() > 3) run[1].set(3, std::nan(""));
  };
  add_run({2, 3, 150}, 1000, 0.5);
  add_run({1, 1, 300}, 70, 0.6);
  add_run({1, 2, 9}, 0, 0.5);
  add_run({1, 2, 9}, 9, -1);
  add_run({1, 2, 0}, 9, 0.5);
  add_run({0, 2, 5}, 9, 0.5);
  // Whole coordinates give overlaps that tie with the threshold, and boxes with no area.
  add_run({1, 1, 200}, 1000, 0.5);
  runs.back()[0] = Tensor::of_ints(DType::f32, {1, 200, 4}, random_tensor(DType::i64, {800}, 2).to_ints());
  if (GetParam() == Backend::device) {
    add_run({1, 1, 5000}, 5000, 0.7);
    add_run({2, 80, 8400}, 100, 0.45);
  }
  check_on(g, runs);
  EXPECT_THAT(report_.notes, ElementsAre(HasSubstr("read_size")));
}

TEST_P(Offload, RandomNumbersAreNewAndWellSpread) {
  Graph g;
  g.output(g.input(DType::u8, {kN}));
  for (const auto& [type, normal] : {std::pair{DType::f32, true}, {DType::f64, true}, {DType::bf16, false}})
    g.output(g.make(Op::random, {}, {{"dims", Dims{2, kN}}, {"type", type}, {"normal", normal}}));
  runtime::Executable program(g.clone(), target());
  EXPECT_TRUE(program.report().notes.empty());
  EXPECT_THAT(program.plans(), SizeIs(1));
  if (!runs()) return;

  const Inputs inputs{random_tensor(DType::u8, {10000}, 0)};
  const Inputs first = program.run(inputs);
  const std::vector<double> normal = values_of(first[1]);
  const std::vector<double> wide = values_of(first[2]);
  const std::vector<double> uniform = values_of(first[3]);
  const std::vector<double> ones(normal.size(), 1);
  // Each bound is seven standard deviations or more.
  EXPECT_NEAR(mean_product(normal, ones), 0, 0.05);
  EXPECT_NEAR(mean_product(normal, normal), 1, 0.07);
  EXPECT_NEAR(mean_product(wide, wide), 1, 0.07);
  EXPECT_NEAR(mean_product(normal, normal, 1), 0, 0.05);
  EXPECT_NEAR(mean_product(normal, wide), 0, 0.05);
  EXPECT_NEAR(mean_product(normal, values_of(program.run(inputs)[1])), 0, 0.05);
  EXPECT_NEAR(mean_product(uniform, ones), 0.5, 0.02);
  EXPECT_NEAR(mean_product(uniform, uniform), 1.0 / 3, 0.02);
  EXPECT_THAT(uniform, Each(AllOf(Ge(0), Lt(1))));
}

TEST_P(Offload, AFailedCheckFailsOnlyItsOwnRun) {
  Graph g;
  const Value x = g.input(DType::i64, {kN});
  g.set_origin("guard");
  const Value small = g.map(Fn::less, {g.reduce(Fn::max, x, {0}), g.integer(3)});
  g.make(Op::check, {g.reshape(small, {})}, {{"message", "too large"}});
  g.output(g.gather(g.constant(Tensor::of_ints(DType::i64, {3}, Ints{7, 8, 9})), x, 0));
  runtime::Executable program(g.clone(), target());
  EXPECT_TRUE(program.report().notes.empty());
  EXPECT_THAT(program.plans(), SizeIs(1));
  if (!runs()) return;

  const auto run = [&](std::int64_t index) {
    return program.run(Inputs{Tensor::of_ints(DType::i64, {2}, Ints{0, index})})[0].to_ints();
  };
  EXPECT_THAT([&] { run(3); }, ThrowsMessage<Error>(HasSubstr("node \"guard\": too large")));
  EXPECT_THAT(run(2), ElementsAre(7, 9));
}

}  // namespace
}  // namespace gk::gpu_suite
