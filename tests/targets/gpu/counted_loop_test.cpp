// Loops whose steps need no host: recurrent layers and scans.
#include <gmock/gmock.h>

#include <algorithm>

#include "base/error.h"
#include "emulator/emulator.h"
#include "gpu_suite/graph.h"
#include "ops/builders/control_flow.h"
#include "ops/builders/recurrent.h"
#include "passes/pipeline.h"
#include "ref/interpreter.h"

namespace gk::gpu_suite {
namespace {

using Cell = ops::Recurrence::Cell;
using ir::Values;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;

GK_GPU_SUITE(CountedLoop);

constexpr std::int64_t kFeatures = 8;

void add_layer(Graph& g, Value x, Cell cell, std::int64_t directions, std::int64_t hidden,
               bool has_lengths = false) {
  const auto function = [](Fn fn) { return [fn](ops::Builder& b, Value x) { return b.map(fn, {x}); }; };
  const std::int64_t width = hidden * (cell == Cell::lstm ? 4 : 3);
  // Small weights keep rounding errors from growing with each step.
  const auto weights = [&](Ints shape) {
    return g.mul(g.weights(DType::f32, std::move(shape)), g.scalar(DType::f32, 0.25));
  };
  ops::Recurrence layer{.cell = cell,
                        .input_weights = weights({directions, width, kFeatures}),
                        .state_weights = weights({directions, width, hidden}),
                        .bias = weights({directions, 2 * width}),
                        .lengths = has_lengths ? g.input(DType::i32, {x->dim(1)}) : nullptr,
                        .linear_before_reset = true};
  for (std::int64_t d = 0; d < directions; ++d)
    layer.directions.push_back({d == 1, {function(Fn::sigmoid), function(Fn::tanh), function(Fn::tanh)}});
  for (const Value result : ops::recurrent_layer(g, x, layer)) g.output(result);
}

std::size_t kernels_in_a_step(const runtime::Executable& executable) {
  const kir::Plan& step = *executable.plans().at(1);
  return step.kernels.size() - step.setup_count;
}

TEST_P(CountedLoop, AnLstmInHalfTakesTwoKernelsAStep) {
  Graph g;
  add_layer(g, g.input(DType::f32, {35, 17, kFeatures}), Cell::lstm, 1, 64);
  passes::quantize_half(g, DType::f16);
  // The state is rounded to half in each step.
  check(g, {{{35, 17, kFeatures}}}, 4e-3);
  EXPECT_THAT(report_.notes, IsEmpty());
  EXPECT_EQ(kernels_in_a_step(runtime::Executable(g.clone(), target())), 2);
}

TEST_P(CountedLoop, AGruRunsBothWaysOnRowsOfAnySize) {
  Graph g;
  add_layer(g, g.input(DType::f32, {kN, kM, kFeatures}), Cell::gru, 2, 5, true);
  passes::optimize(g);
  std::vector<Shapes> shapes;
  for (const Ints& sizes : {Ints{7, 3}, {0, 2}, {2, 0}, {34, 1}, {7, 3}})
    shapes.push_back({{sizes[0], sizes[1], kFeatures}, {sizes[1]}});
  check(g, shapes);
  EXPECT_THAT(report_.notes, IsEmpty());
}

/// Two states that trade places, so that a step which wrote over its input would show.
void add_scan(Graph& g) {
  const Value rows = g.input(DType::i32, {kN, 3});
  const Value start = g.input(DType::i32, {3});
  const auto step = [](ops::Builder& b, Value number, const Values& state, const Values& captured) {
    const Value sum = b.add(state[1], b.gather(captured[0], number, 0));
    return Values{sum, state[0], b.mul(sum, sum), number};
  };
  for (const Value result : ops::repeat(g, kN, {start, g.map(Fn::neg, {start})}, {rows}, step))
    g.output(result);
}

TEST_P(CountedLoop, OneCompileServesEveryLength) {
  Graph g;
  add_scan(g);
  std::vector<Shapes> shapes;
  for (const std::int64_t steps : {3, 0, 1, 32, 63, 64, 65, 37, 39, 33, 100, 2, 63})
    shapes.push_back({{steps, 3}, {3}});
  check(g, shapes);
}

TEST_P(CountedLoop, WeightsThatAreInputsAreConvertedOnceAndChecksStillFail) {
  Graph g;
  const auto step = [](ops::Builder& b, Value number, const Values& state, const Values& captured) {
    b.make(Op::check, {b.map(Fn::less, {number, b.integer(6)})}, {{"message", "too many steps"}});
    const Value row = b.convert(b.slice(captured[0], 0, 1, 1), DType::f32);
    return Values{b.add(b.map(Fn::sin, {state[0]}), row)};
  };
  const Value start = g.input(DType::f32, {1, 4});
  g.output(ops::repeat(g, kN, {start}, {g.input(DType::f16, {2, 4})}, step)[0]);
  g.input(DType::f32, {kN});
  check(g, {{{1, 4}, {2, 4}, {6}}});
  runtime::Executable executable(g.clone(), target());
  const std::vector<kir::Buffer>& buffers = executable.plans().at(1)->buffers;
  EXPECT_EQ(std::ranges::count(buffers, DType::f16, &kir::Buffer::type), 0);
  if (!runs()) return;
  const Inputs inputs{random_tensor(DType::f32, {1, 4}, 1), random_tensor(DType::f16, {2, 4}, 2),
                      random_tensor(DType::f32, {7}, 3)};
  EXPECT_THAT([&] { executable.run(inputs); }, ThrowsMessage<Error>(HasSubstr("too many steps")));
}

TEST(CountedLoopCalls, AreFarFewerThanTheSteps) {
  Graph g;
  add_scan(g);
  runtime::Executable executable(g.clone(), emulator::make_target());
  const auto calls_for = [&](std::int64_t steps, int runs) {
    const auto inputs =
        executable.place(Inputs{random_tensor(DType::i32, {steps, 3}, 1), random_tensor(DType::i32, {3}, 2)});
    for (int run = 0; run < runs; ++run) {
      emulator::take_calls();
      executable.run(inputs);
    }
    return emulator::take_calls();
  };
  const emulator::Calls shorter = calls_for(64, 2);
  const emulator::Calls longer = calls_for(64 + 320, 2);
  // For each 32 steps: their numbers, a graph, and a copy for each of the two stacked results.
  EXPECT_EQ(longer.queued - shorter.queued, 10 * 4);
  EXPECT_EQ(longer.waits + longer.allocations + longer.graphs + longer.updates, 0);

  const emulator::Calls unseen = calls_for(640, 1);
  EXPECT_EQ(unseen.waits, 0);
  EXPECT_LE(unseen.graphs, 3);  // Before the loop, in it and after it.
}

/// Sums the first rows of a table, as many as an input says. Gives the running sums too.
void add_loop_with_limit(Graph& g, bool may_stop) {
  const Value table = g.input(DType::f32, {kN, 2});
  const Value limit = g.input(DType::i64, {});
  const auto body = std::make_shared<ir::Module>();
  ops::Builder b(*body, "the body");
  const Value number = b.param("number", {DType::i64, {}});
  const Value goes_on = b.param("goes_on", {DType::boolean, {}});
  const Value before = b.param("sum", {DType::f32, {2}});
  const Value sum = b.add(before, b.gather(b.param("table", table->type), number, 0));
  body->add_output("goes_on", may_stop ? b.map(Fn::less, {number, b.integer(2)}) : goes_on);
  body->add_output("sum", sum);
  body->add_output("row", sum);
  const Expr steps = Expr::fresh("steps");
  const ir::Instruction loop{
      .op = Op::loop,
      .inputs = {limit, g.input(DType::boolean, {}), g.full({2}, DType::f32, 1), table},
      .attributes = {{"carried", 1}, {"defines", Dims{steps}}},
      .tuple = {sum->type, {DType::f32, {steps, 2}}},
      .modules = {body}};
  for (const Value result : ops::add_control_flow(g, loop)) g.output(result);
}

Inputs with_limit(std::int64_t limit, bool starts = true) {
  return {random_tensor(DType::f32, {6, 2}, 1), Tensor::of_ints(DType::i64, {}, Ints{limit}),
          Tensor::of_ints(DType::boolean, {}, Ints{starts ? 1 : 0})};
}

TEST_P(CountedLoop, TheLimitMayBeData) {
  Graph g;
  add_loop_with_limit(g, false);
  check_on(g, {with_limit(5), with_limit(-1), with_limit(4, false), with_limit(6)});
  EXPECT_THAT(report_.notes, ElementsAre(HasSubstr("counting the steps")));
  if (!runs()) return;

  runtime::Executable executable(g.clone(), target());
  EXPECT_THAT([&] { executable.run(with_limit(7)); }, ThrowsMessage<Error>(HasSubstr("the body")));
  EXPECT_THAT([&] { executable.run(with_limit(INT64_MAX)); }, ThrowsMessage<Error>(HasSubstr("no room")));
  const auto inputs = executable.place(with_limit(3));
  const auto held = executable.run(inputs);
  const std::size_t once = executable.profile(executable.place(with_limit(1))).size();
  EXPECT_EQ(executable.profile(executable.place(with_limit(6))).size(),
            once + 5 * kernels_in_a_step(executable));
  EXPECT_TRUE(is_close(runtime::to_host(target()->device(), held[1]), ref::run(g, with_limit(3))[1]));
}

TEST_P(CountedLoop, OneThatMayStopEarlyStaysOnTheHost) {
  Graph g;
  add_loop_with_limit(g, true);
  check_on(g, {with_limit(6)});
  EXPECT_THAT(report_.notes, ElementsAre(::testing::StartsWith("loop at node")));
}

}  // namespace
}  // namespace gk::gpu_suite
