// Real compilers, with no device. tests/python/test_amd.py looks inside hipRTC's code objects.
#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "api/samples.h"
#include "base/error.h"
#include "emulator/host_compiler.h"
#include "runtime/executable.h"
#include "runtime/kernel_archive.h"
#include "targets/gpu/cache.h"
#include "targets/gpu/target.h"
#include "targets/hip/architectures.h"
#include "targets/hip/hiprtc.h"
#include "targets/hip/target.h"

namespace gk::hip {
namespace {

using ::testing::HasSubstr;

TEST(Hiprtc, CompilesTheSamples) {
  try {
    make_compiler("gfx942");
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  ::setenv("GRAPHKILN_CACHE", (emulator::work_folder() + "/cache").c_str(), 1);
  const auto target = vendor().make_target("gfx942");
  for (const api::Sample& sample : api::kernel_samples()) {
    // The Python tests compile the products of whole models.
    if (sample.name.find("product") != std::string::npos && !sample.name.ends_with("f32")) continue;
    const runtime::Executable executable(sample.module.clone(), target);
    EXPECT_GT(executable.report().kernels_compiled + executable.report().kernels_cached, 0) << sample.name;
  }
}

/// Gives assembly.
class Clang final : public gpu::Compiler {
 public:
  explicit Clang(std::string architecture) : architecture_(std::move(architecture)) {
    for (const auto& headers : {gpu::embedded_headers(), embedded_headers()}) {
      for (const gpu::Header& header : headers) emulator::write_file(folder_ + header.name, header.text);
    }
  }

  std::string identity() const override { return format("{} {}", GK_CLANG, embedded_headers().front().text); }
  std::string extension() const override { return "s"; }

  std::string compile(const std::string& source) const override {
    const std::string path = format("{}{}.hip", folder_, gpu::content_hash(source));
    emulator::write_file(path, source);
    if (!emulator::succeeds({GK_CLANG, "--offload-arch=" + architecture_, "--cuda-device-only", "-nogpuinc",
                             "-nogpulib", "-std=c++17", "-O1", "-w", "-S", "-I" + folder_, "-include",
                             GK_CLANG_LANGUAGE, path, "-o", path + ".s"}))
      fail(ErrorKind::internal, "clang refused {}.", path);
    return (std::stringstream() << std::ifstream(path + ".s").rdbuf()).str();
  }

 private:
  std::string architecture_;
  std::string folder_ = emulator::work_folder() + "/clang/";
};

class ClangPlatform final : public gpu::Platform {
 public:
  explicit ClangPlatform(const std::string& name)
      : architecture_(named_architecture(name)), compiler_(name) {}

  const gpu::Architecture& architecture() override { return architecture_; }
  const gpu::Compiler& compiler() override { return compiler_; }
  gpu::Driver& driver() override { fail(ErrorKind::unavailable, "It only compiles."); }

 private:
  gpu::Architecture architecture_;
  Clang compiler_;
};

std::string assembly_of_products(const std::string& architecture) {
  const auto target =
      gpu::make_target(std::make_shared<ClangPlatform>(architecture), emulator::work_folder() + "/cache");
  std::string assembly;
  for (const api::Sample& sample : api::kernel_samples()) {
    if (sample.name != "convolution in f16" && sample.name != "attention in bf16, causal") continue;
    for (const auto& binary : runtime::Executable(sample.module.clone(), target).save_kernels().binaries)
      assembly += binary.bytes;
  }
  return assembly;
}

// This needs no hipRTC, and a recent clang also stands for versions of ROCm that are newer than ours.
TEST(Clang, CompilesForTheMatrixCores) {
  const std::string_view clang = GK_CLANG;
  if (clang.ends_with("NOTFOUND")) GTEST_SKIP() << "Neither clang-22 nor clang-19 is installed.";
  EXPECT_THAT(assembly_of_products(clang.ends_with("19") ? "gfx942" : "gfx950"),
              AllOf(HasSubstr("v_mfma_f32_16x16x16_f16"), HasSubstr("v_mfma_f32_16x16x16_bf16")));
  for (const char* architecture : {"gfx1100", "gfx1201"}) {
    EXPECT_THAT(assembly_of_products(architecture),
                AllOf(HasSubstr("v_wmma_f32_16x16x16_f16"), HasSubstr("v_wmma_f32_16x16x16_bf16")));
  }
}

}  // namespace
}  // namespace gk::hip
