// One program under many threads, through the public interface. scripts/test-threads adds ThreadSanitizer.
#include <gmock/gmock.h>

#include <cmath>
#include <cstdint>
#include <graphkiln/graphkiln.hpp>
#include <latch>
#include <thread>

namespace {

constexpr std::size_t kThreads = 8;
constexpr std::size_t kShapes = 24;  ///< More than a program keeps recordings for.

/// tests/saved/model.txt: convolutions, attention, a gather, sizes that depend on data, a loop and a branch.
graphkiln::program load_for(const char* target, bool offload_copy = true) {
  graphkiln::file_options file;
  file.set_quiet();
  const graphkiln::program program = graphkiln::load("tests/saved/v1_cpu.json", file);
  graphkiln::compile_options options;
  options.set_offload_copy(offload_copy);
  program.compile(graphkiln::target(target), options);
  return program;
}

graphkiln::program_parameters make_inputs(std::size_t number) {
  const auto generate = [&](graphkiln_shape_datatype_t type, const std::vector<std::size_t>& lengths) {
    return graphkiln::argument::generate(graphkiln::shape(type, lengths), number);
  };
  const std::size_t side = 3 + number;
  return {{"x", generate(graphkiln_shape_float_type, {1 + number % 3, 2, side, side})},
          {"picks", generate(graphkiln_shape_int64_type, {1 + number % 5})},
          {"flag", generate(graphkiln_shape_bool_type, {})}};
}

bool is_close(const graphkiln::argument& got, const graphkiln::argument& want) {
  if (got.get_shape() != want.get_shape()) return false;
  if (want.get_shape().type() != graphkiln_shape_float_type) return got == want;
  return std::ranges::equal(got.as_vector<float>(), want.as_vector<float>(),
                            [](float a, float b) { return std::abs(a - b) <= 1e-3F * (1 + std::abs(b)); });
}

template <class Work>
void on_all_threads(const Work& work) {
  std::latch start(kThreads);
  std::vector<std::jthread> threads;
  for (std::size_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      start.arrive_and_wait();
      EXPECT_NO_THROW(work(thread));
    });
  }
}

class Threads : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      const graphkiln::target available(GetParam());
    } catch (const graphkiln::error& error) {
      GTEST_SKIP() << error.what();
    }
    const graphkiln::program reference = load_for("ref");
    for (std::size_t shape = 0; shape < kShapes; ++shape)
      wanted_.push_back(reference.eval(make_inputs(shape)));
  }

  void expect_right(const graphkiln::arguments& results, std::size_t shape) const {
    EXPECT_TRUE(std::ranges::equal(results, wanted_[shape], is_close)) << "at shape " << shape;
  }

 private:
  std::vector<graphkiln::arguments> wanted_;
};

TEST_P(Threads, RunOneProgramAtMixedShapes) {
  for (const bool offload_copy : {true, false}) {
    const graphkiln::program program = load_for(GetParam(), offload_copy);
    on_all_threads([&](std::size_t thread) {
      std::size_t held_shape = thread;
      graphkiln::arguments held = program.eval(make_inputs(held_shape));
      for (std::size_t run = 0; run < 2 * kShapes; ++run) {
        const std::size_t shape = (run * (2 * thread + 1) + thread) % kShapes;
        graphkiln::arguments results = program.eval(make_inputs(shape));
        // Other runs have come and gone since, and must not have touched it.
        expect_right(std::exchange(held, std::move(results)), std::exchange(held_shape, shape));
      }
    });
  }
}

TEST_P(Threads, AFailureReachesOnlyItsOwnCaller) {
  const graphkiln::program program = load_for(GetParam());
  on_all_threads([&](std::size_t thread) {
    std::int64_t too_far = 99;
    const graphkiln::program_parameters bad = make_inputs(thread);
    bad.add("picks", {graphkiln::shape(graphkiln_shape_int64_type, {1}), &too_far});
    for (std::size_t shape = 0; shape < kShapes; ++shape) {
      if ((shape + thread) % 3 == 0) {
        EXPECT_THROW(program.eval(bad), graphkiln::error);
      }
      expect_right(program.eval(make_inputs(shape)), shape);
    }
  });
}

TEST_P(Threads, SaveLoadAndCompileBesideRuns) {
  const graphkiln::program program = load_for(GetParam());
  on_all_threads([&](std::size_t thread) {
    const graphkiln::program own =
        thread % 2 == 0 ? program : graphkiln::load_buffer(graphkiln::save_buffer(program));
    for (std::size_t shape = thread; shape < kShapes; shape += 2) {
      expect_right(own.eval(make_inputs(shape)), shape);
      EXPECT_EQ(program.get_parameter_shapes().size(), 3);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(On, Threads, testing::Values("ref", "cpu", "gpu"),
                         [](const auto& info) { return info.param; });

}  // namespace
