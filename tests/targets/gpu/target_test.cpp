// The cache, memory, ordering and replay of the GPU target.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "emulator/emulator.h"
#include "emulator/host_compiler.h"
#include "gpu_suite/graph.h"
#include "targets/gpu/launch.h"
#include "targets/gpu/ordering.h"
#include "targets/gpu/target.h"

namespace gk::gpu_suite {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

fs::path fresh_folder() {
  const fs::path folder =
      fs::path(emulator::work_folder()) / ::testing::UnitTest::GetInstance()->current_test_info()->name();
  fs::remove_all(folder);
  fs::create_directories(folder);
  return folder;
}

runtime::CompileReport negate_with_cache(const fs::path& cache, const runtime::CompileOptions& options = {}) {
  Graph g;
  g.output(g.map(Fn::neg, {g.input(DType::i32, {kN})}));
  runtime::Executable executable(g.clone(), gpu::make_target(emulator::make_platform(), cache), options);
  EXPECT_THAT(executable.run(Inputs{Tensor::of_ints(DType::i32, {2}, Ints{3, -4})})[0].to_ints(),
              ElementsAre(-3, 4));
  return executable.report();
}

TEST(KernelCache, ServesLaterCompilesAndSurvivesDamage) {
  const fs::path cache = fresh_folder();
  EXPECT_EQ(negate_with_cache(cache).kernels_compiled, 1);
  EXPECT_EQ(negate_with_cache(cache).kernels_cached, 1);
  for (const auto& file : fs::directory_iterator(cache)) {
    if (file.path().extension() == ".binary") std::fstream(file.path()).seekp(200) << "damage";
  }
  EXPECT_EQ(negate_with_cache(cache).kernels_compiled, 1);
  for (const auto& file : fs::directory_iterator(cache)) fs::resize_file(file.path(), 0);
  EXPECT_EQ(negate_with_cache(cache).kernels_compiled, 1);
  EXPECT_EQ(negate_with_cache(cache).kernels_compiled, 0);
  EXPECT_EQ(negate_with_cache(cache, {.fast_math = false}).kernels_compiled, 1);
}

TEST(KernelCache, AFolderThatCannotBeWrittenGetsANote) {
  const fs::path file = fresh_folder() / "file";
  std::ofstream(file) << "not a folder";
  EXPECT_THAT(negate_with_cache(file / "cache").notes, ElementsAre(HasSubstr("GRAPHKILN_CACHE")));
}

TEST(KernelCache, DumpsSourcesAndBinaries) {
  const fs::path folder = fresh_folder();
  negate_with_cache(emulator::work_folder() + "/cache", {.dump_folder = folder / "dump"});
  std::vector<std::string> extensions;
  for (const auto& file : fs::directory_iterator(folder / "dump"))
    extensions.push_back(file.path().extension());
  EXPECT_THAT(extensions, ::testing::UnorderedElementsAre(".cu", ".so"));
}

TEST(Divisor, GivesExactQuotientsOf31BitNumbers) {
  constexpr std::uint64_t kMost = 0x7fffffff;
  for (const std::uint64_t value :
       Ints{0, 1, 2, 3, 7, 56, 641, 65536, 65537, 1 << 30, kMost - 1, kMost, kMost + 1}) {
    const gpu::device::Divisor divisor = gpu::make_divisor(static_cast<std::int64_t>(value));
    for (const std::uint64_t n : {std::uint64_t{0}, (value - 1) & kMost, value & kMost, kMost - 1, kMost}) {
      EXPECT_EQ(((n * divisor.multiplier >> 32) + n) >> divisor.shift, value == 0 ? 0 : n / value)
          << n << " / " << value;
    }
  }
}

TEST(Ordering, FollowsConflictsAndNothingElse) {
  const std::vector<std::byte> memory(4);
  const auto at = [&](int position) { return std::span(memory).subspan(position, 1); };
  const std::vector<gpu::Footprint> kernels = {
      {{}, {at(0)}}, {{at(0)}, {at(1)}}, {{at(0)}, {at(2)}}, {{at(1), at(2)}, {at(3)}}, {{}, {at(0)}}};
  EXPECT_THAT(gpu::order_kernels(kernels, 8),
              ElementsAre(IsEmpty(), ElementsAre(0), ElementsAre(0), ElementsAre(2, 1), ElementsAre(2, 1)));
  EXPECT_THAT(gpu::order_kernels(kernels, 1),
              ElementsAre(IsEmpty(), ElementsAre(0), ElementsAre(1), ElementsAre(2), ElementsAre(3)));
}

GK_GPU_SUITE(Target);

TEST_P(Target, UploadsLargerThanTheStagingAreaArrive) {
  if (!runs()) GTEST_SKIP() << "There is no device.";
  runtime::Device& device = target()->device();
  std::vector<std::pair<Ints, runtime::Memory>> arrays;
  for (const std::size_t count :
       {std::size_t{5}, std::size_t{2'500'001}, std::size_t{0}, std::size_t{2'100'000}}) {
    auto& [values, memory] = arrays.emplace_back(Ints(count), device.allocate(count * 8));
    for (std::size_t i = 0; i < count; i += 97) values[i] = static_cast<std::int64_t>(i + count);
    device.upload(memory.get(), reinterpret_cast<const std::byte*>(values.data()), count * 8);
  }
  for (const auto& [values, memory] : arrays) {
    Ints back(values.size());
    device.download(reinterpret_cast<std::byte*>(back.data()), memory.get(), back.size() * 8);
    EXPECT_TRUE(back == values);
  }
}

/// Two independent branches that meet again.
void add_branches(Graph& g) {
  const Value x = g.input(DType::f32, {kN, 64});
  const Value left = g.softmax(g.matmul(x, g.weights(DType::f32, {64, 48})), 1);
  const Value right = g.softmax(g.matmul(g.softmax(x, 0), g.weights(DType::f32, {64, 48})), 0);
  g.output(g.matmul(left, g.transpose(right, {1, 0})));
}

TEST_P(Target, OneCompileServesManySizesInAnyOrder) {
  Graph g;
  add_branches(g);
  std::vector<Shapes> shapes;
  for (int i = 0; i < 40; ++i) shapes.push_back({{i * 7 % 23, 64}});
  check(g, shapes);
}

TEST_P(Target, ASizeThatCreepsUpMovesOnlyItsOwnKernels) {
  Graph g;
  const Value steady = g.softmax(g.input(DType::f32, {kN, 64}), 1);
  g.output(g.reduce(Fn::add, g.concat({g.input(DType::f32, {kM, 64}), steady}, 0), {0}));
  std::vector<Shapes> shapes;
  for (int past = 0; past < 40; ++past) shapes.push_back({{past < 30 ? 1 : 2, 64}, {past, 64}});
  check(g, shapes);
}

TEST_P(Target, ProfileTimesEveryKernel) {
  Graph g;
  const Value x = g.input(DType::f32, {kN, 64});
  g.output(g.reduce(Fn::max, g.reduce(Fn::add, g.reshape(x, {kN, 1, 64}), {0}), {2}));
  runtime::Executable executable(g.clone(), target());
  if (!runs()) return;
  const std::vector inputs = {runtime::to_device(target()->device(), random_tensor(DType::f32, {9, 64}, 1))};
  const auto times = executable.profile(inputs);
  ASSERT_EQ(times.size(), 2);
  EXPECT_THAT(times[0].implementation, HasSubstr("columns"));
  EXPECT_THAT(times[1].implementation, HasSubstr("rows"));
  for (const runtime::KernelTime& time : times) EXPECT_GT(time.milliseconds, 0);
}

}  // namespace
}  // namespace gk::gpu_suite
