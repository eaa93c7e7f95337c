// The kernels and memory traffic of the benchmark's graphs on Hopper in fp16, so that a lost fusion fails
// here.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "api/generate.h"
#include "api/program.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "kir/caches.h"

namespace gk::api {
namespace {

struct Budget {
  const char* graph;
  std::size_t kernels;
  double megabytes;  ///< At typical sizes.
};

// Lower a row when a change gains on it.
constexpr Budget kBudgets[] = {
    {"resnet50", 57, 111},           {"fcn-resnet50", 61, 203},
    {"bert-base", 86, 235},          {"whisper-small-encoder", 88, 928},
    {"llama2-7b", 180, 14840},       {"sd15-unet", 346, 3142},
    {"sd21-unet", 346, 3155},        {"sdxl-unet", 902, 7558},
    {"sd3-transformer", 321, 12793}, {"sd-vae-decoder", 74, 5097},
};

/// The graph with weights of zero, from a sparse file that is large enough for any.
Program with_blank_weights(const std::string& graph) {
  std::string folder = testing::TempDir() + "graphkiln-XXXXXX";
  GK_ASSERT(mkdtemp(folder.data()) != nullptr);
  const std::string weights = folder + "/weights";
  std::FILE* file = std::fopen(weights.c_str(), "w");
  GK_ASSERT(file != nullptr && ftruncate(fileno(file), std::int64_t{1} << 34) == 0 && std::fclose(file) == 0);
  Program program =
      Program::from_onnx_bytes(MappedFile::open("bench/graphs/" + graph + ".onnx")->bytes(), folder);
  std::remove(weights.c_str());
  std::remove(folder.c_str());
  return program;
}

class FusionBudget : public testing::TestWithParam<Budget> {};

TEST_P(FusionBudget, IsKept) {
  Program program = with_blank_weights(GetParam().graph);
  program.quantize(DType::f16);
  ir::Module module = program.module().clone();
  const Target target = get_target("gpu", "sm_90a");
  target.backend->adapt(module);
  const std::vector<kir::Cache> caches = kir::lay_out_caches(module);
  const kir::Plan plan = kir::lower(module, target.backend->capabilities(), caches);

  Bindings sizes = typical_sizes(module);
  for (const kir::Cache& cache : caches) {
    sizes.set(cache.copied, 0);
    for (const Expr room : {cache.past_room, cache.present_room}) sizes.set(room, 4096);
  }
  double megabytes = 0;
  for (std::size_t i = plan.setup_count; i < plan.kernels.size(); ++i) {
    megabytes += static_cast<double>(sizes(kir::bytes_moved(plan, plan.kernels[i]))) / 1e6;
  }
  EXPECT_LE(plan.kernels.size() - plan.setup_count, GetParam().kernels);
  EXPECT_LE(megabytes, GetParam().megabytes);
}

INSTANTIATE_TEST_SUITE_P(Benchmarks, FusionBudget, testing::ValuesIn(kBudgets), [](const auto& info) {
  std::string name = info.param.graph;
  std::erase(name, '-');
  return name;
});

}  // namespace
}  // namespace gk::api
