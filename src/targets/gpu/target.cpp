#include "targets/gpu/target.h"

#include <mutex>

#include "base/error.h"
#include "targets/gpu/code.h"
#include "targets/gpu/memory.h"
#include "targets/gpu/sweep/step.h"
#include "targets/gpu/templates.h"

namespace gk::gpu {
namespace {

bool has_anchor(const ir::Instruction& instruction, const Architecture& architecture) {
  if (instruction.is(ir::Op::attention)) return attention::has_anchor(instruction, architecture);
  if (instruction.is(ir::Op::norm)) return norm::has_anchor(instruction, architecture);
  return matmul::has_anchor(instruction, architecture);
}

class GpuTarget final : public runtime::Target, public std::enable_shared_from_this<GpuTarget> {
 public:
  GpuTarget(std::shared_ptr<Platform> platform, std::string cache_folder)
      : platform_(std::move(platform)), cache_folder_(std::move(cache_folder)) {}

  GpuTarget(std::shared_ptr<GpuTarget> original, std::string cache_folder)
      : platform_(original->platform_),
        cache_folder_(std::move(cache_folder)),
        original_(std::move(original)) {}

  std::string name() const override { return "gpu"; }

  void adapt(ir::Module& module) const override {
    matmul::adapt(module, platform_->architecture());
    attention::adapt(module);
  }

  kir::Capabilities capabilities() const override {
    return {.has_anchor =
                [platform = platform_](const ir::Instruction& instruction) {
                  return has_anchor(instruction, platform->architecture());
                },
            .has_sweep = sweep::has_kernel,
            .avoids_host = true,
            .packs_weights = true,
            .gated_matmul = true,
            .joins_in_place = true,
            .operand_alignment = 16,
            .converts_fp8 = true,
            .widened_factors = DType::f16,
            .shares_anchors = true,
            .makes_moments =
                [platform = platform_](const kir::Kernel& kernel) {
                  return matmul::makes_moments(kernel, platform->architecture());
                }};
  }

  std::vector<std::unique_ptr<runtime::Code>> compile(std::span<const kir::Plan* const> plans,
                                                      const runtime::CompileOptions& options,
                                                      runtime::CompileReport& report) override {
    const auto program =
        std::make_shared<Program>(shared_from_this(), *platform_, options,
                                  Cache(cache_folder_.empty() ? default_cache_folder() : cache_folder_));
    std::vector<std::unique_ptr<runtime::Code>> codes;
    for (const kir::Plan* plan : plans) codes.push_back(make_code(program, *plan, report));
    if (options.saved) program->tuned.insert(options.saved->tuned.begin(), options.saved->tuned.end());
    program->kernels.compile(report, options.saved.get());
    if (!options.dump_folder.empty()) program->kernels.dump(options.dump_folder);
    return codes;
  }

  runtime::Device& device() override {
    if (original_) return original_->device();
    const std::scoped_lock lock(mutex_);
    if (!device_) device_ = make_device({platform_, &platform_->driver()});
    return *device_;
  }

 private:
  std::shared_ptr<Platform> platform_;
  std::string cache_folder_;
  std::shared_ptr<GpuTarget> original_;  ///< Of a twin: the owner of the device.
  std::mutex mutex_;
  std::unique_ptr<runtime::Device> device_;
};

}  // namespace

std::shared_ptr<runtime::Target> make_target(std::shared_ptr<Platform> platform, std::string cache_folder) {
  return std::make_shared<GpuTarget>(std::move(platform), std::move(cache_folder));
}

std::shared_ptr<runtime::Target> with_cache_folder(const std::shared_ptr<runtime::Target>& target,
                                                   std::string cache_folder) {
  auto original = std::dynamic_pointer_cast<GpuTarget>(target);
  GK_ASSERT(original);
  return std::make_shared<GpuTarget>(std::move(original), std::move(cache_folder));
}

}  // namespace gk::gpu
