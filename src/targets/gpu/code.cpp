#include "targets/gpu/code.h"

#include <algorithm>

#include "targets/gpu/replay.h"

namespace gk::gpu {
namespace {

class PlanContext final : public Context {
 public:
  PlanContext(Program& program, const kir::Plan& plan, runtime::CompileReport& report)
      : program_(program), plan_(plan), report_(report) {}

  const Architecture& architecture() const override { return program_.platform.architecture(); }
  const runtime::CompileOptions& options() const override { return program_.options; }
  const kir::Plan& plan() const override { return plan_; }
  FunctionId add(Source source) override { return program_.kernels.add(std::move(source)); }
  void note(std::string line) override {
    if (std::count(report_.notes.begin(), report_.notes.end(), line) == 0)
      report_.notes.push_back(std::move(line));
  }

 private:
  Program& program_;
  const kir::Plan& plan_;
  runtime::CompileReport& report_;
};

class GpuCode final : public runtime::SeriesCode {
 public:
  GpuCode(std::shared_ptr<Program> program, const kir::Plan& plan, runtime::CompileReport& report)
      : program_(std::move(program)), plan_(plan), setup_counters_(*program_) {
    PlanContext context(*program_, plan, report);
    kernels_.reserve(plan.kernels.size());
    for (std::size_t i = 0; i < plan.kernels.size(); ++i) kernels_.emplace_back(*program_, context, i);
    std::optional<kir::BufferId> next_weights;
    for (std::size_t i = kernels_.size(); i-- > plan.setup_count;) {
      kernels_[i].set_next_weights(next_weights);
      if (const auto weights = kernels_[i].weights()) next_weights = weights;
    }
  }

  void run_setup(std::size_t kernel, const runtime::Frame& frame) override {
    for (const GraphNode& node : kernels_[kernel].record(frame, setup_counters_))
      program_->platform.driver().launch(node);
  }

  std::size_t scratch_bytes(std::size_t kernel, const Bindings& sizes) override {
    return kernels_[kernel].scratch_bytes(sizes);
  }

  std::unique_ptr<runtime::Replay> record(const runtime::Frame& frame) override {
    return make_replay(*program_, plan_, std::span(kernels_).subspan(plan_.setup_count), frame);
  }

  std::unique_ptr<runtime::Series> record_series(std::span<const runtime::Frame> frames) override {
    return make_series(*program_, plan_, std::span(kernels_).subspan(plan_.setup_count), frames);
  }

  std::string describe(std::size_t kernel, const Bindings& sizes) override {
    return kernels_[kernel].describe(sizes);
  }

  void save(runtime::KernelArchive& archive) override {
    program_->kernels.save(archive);
    const std::scoped_lock lock(program_->tuning_mutex);
    archive.tuned.insert(program_->tuned.begin(), program_->tuned.end());
  }

 private:
  std::shared_ptr<Program> program_;
  const kir::Plan& plan_;
  std::vector<CompiledKernel> kernels_;
  Counters setup_counters_;
};

}  // namespace

std::unique_ptr<runtime::Code> make_code(std::shared_ptr<Program> program, const kir::Plan& plan,
                                         runtime::CompileReport& report) {
  return std::make_unique<GpuCode>(std::move(program), plan, report);
}

}  // namespace gk::gpu
