// Watching a run on the GPU, one step at a time.
#include "runtime/tracing.h"

#include <gmock/gmock.h>

#include "gpu_suite/graph.h"
#include "ref/interpreter.h"
#include "runtime/custom.h"

namespace gk::gpu_suite {
namespace {

struct Recorder final : runtime::Tracer {
  explicit Recorder(bool reads) : reads(reads) {}
  bool only_times() const override { return !reads; }
  void end(const runtime::TracedStep& step, runtime::Interval time,
           const runtime::ResultReader& read) override {
    implementations.push_back(step.implementation);
    times.push_back(time);
    if (reads) results.push_back(read(0));
  }

  bool reads;
  std::vector<std::string> implementations;
  std::vector<runtime::Interval> times;
  std::vector<Tensor> results;
};

struct PassOn final : runtime::DeviceOperator {
  bool wants_device() const override { return true; }
  Tensor compute(std::span<const Tensor> inputs) const override { return inputs[0]; }
  runtime::DeviceTensor compute_on(runtime::Device& /*device*/,
                                   std::span<const runtime::DeviceTensor> inputs) const override {
    return inputs[0];
  }
};

GK_GPU_SUITE(Tracing);

TEST_P(Tracing, ShowsTheResultAndTheTimeOfEachStep) {
  ref::register_custom("pass_on", std::make_shared<PassOn>());
  Graph g;
  const Value sums = g.reduce(Fn::add, g.reshape(g.input(DType::f32, {kN, 64}), {kN, 1, 64}), {0});
  const Value top = g.reduce(Fn::max, sums, {2});
  g.output(g.make(
      ir::Op::custom, {top},
      {{"name", std::string("pass_on")}, {"dims", top->dims()}, {"type", DType::f32}, {"writes", Ints{}}}));
  runtime::Executable executable(g.clone(), target());
  if (!runs()) return;
  const Inputs inputs{random_tensor(DType::f32, {9, 64}, 1)};
  const Tensor want = ref::run(g.clone(), inputs)[0];

  for (const bool reads : {true, false}) {
    Recorder recorder(reads);
    const runtime::TraceScope scope(&recorder);
    EXPECT_TRUE(is_close(executable.run(inputs)[0], want));
    ASSERT_GE(recorder.times.size(), 3);
    EXPECT_EQ(recorder.implementations[2], "custom");
    EXPECT_GT(recorder.times[0].duration, 0);
    EXPECT_GE(recorder.times[1].start + 1e-6, recorder.times[0].start + recorder.times[0].duration);
    if (!reads) continue;
    EXPECT_EQ(recorder.results[0].size(), 64);
    EXPECT_NEAR(recorder.results[1].get(0), want.get(0), 1e-5);
    EXPECT_TRUE(is_close(recorder.results[2], want));
  }
}

}  // namespace
}  // namespace gk::gpu_suite
