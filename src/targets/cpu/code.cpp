#include "targets/cpu/code.h"

#include <algorithm>
#include <chrono>

#include "targets/cpu/anchors/anchors.h"
#include "targets/cpu/anchors/operand.h"
#include "targets/cpu/loops/loops.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

using Steps = std::vector<std::shared_ptr<Step>>;

class EmptyStep final : public Step {
 public:
  std::string describe() const override { return "empty"; }
  void run(Buffers /*buffers*/, std::byte* /*scratch*/) const override {}
};

std::unique_ptr<Step> plan_step(const Site& site) {
  const kir::Kernel& kernel = site.kernel;
  if (std::any_of(kernel.axes.begin(), kernel.axes.end(),
                  [&](const kir::Axis& axis) { return site.sizes(axis.extent) == 0; })) {
    return std::make_unique<EmptyStep>();
  }
  if (const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor)) return plan_matmul(site, *matmul);
  if (const auto* conv = std::get_if<kir::Conv>(&kernel.anchor)) return plan_conv(site, *conv);
  if (const auto* attention = std::get_if<kir::Attention>(&kernel.anchor))
    return plan_attention(site, *attention);
  if (const auto* norm = std::get_if<kir::GroupNorm>(&kernel.anchor)) return plan_group_norm(site, *norm);
  return plan_loops(site);
}

class Replay final : public runtime::Replay {
 public:
  /// `steps` are those of the kernels from `first` on.
  Replay(Steps steps, std::size_t first, runtime::Frame frame)
      : steps_(std::move(steps)), first_(first), frame_(std::move(frame)) {}

  void run() override {
    for (std::size_t index = 0; index < steps_.size(); ++index) run_step(index);
  }

  std::vector<double> profile() override {
    using Clock = std::chrono::steady_clock;
    std::vector<double> times;
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      const Clock::time_point start = Clock::now();
      run_step(index);
      times.push_back(std::chrono::duration<double, std::milli>(Clock::now() - start).count());
    }
    return times;
  }

  bool rebind(const runtime::Frame& frame) override {
    if (frame.sizes.values() != frame_.sizes.values()) return false;
    frame_ = frame;
    return true;
  }

 private:
  void run_step(std::size_t index) const {
    steps_[index]->run(frame_.buffers, frame_.scratch[first_ + index]);
  }

  Steps steps_;
  std::size_t first_;
  runtime::Frame frame_;
};

class Code final : public runtime::Code {
 public:
  Code(const kir::Plan& plan, const Settings& settings)
      : plan_(plan), settings_(settings), latest_(plan.kernels.size()) {}

  void run_setup(std::size_t kernel, const runtime::Frame& frame) override {
    // Set-up buffers are freed and their addresses used again, so nothing packed here may be kept.
    WeightCache weights;
    const auto step = plan_step({plan_, plan_.kernels[kernel], frame.sizes, settings_.instructions});
    step->prepare(frame.buffers, weights);
    step->run(frame.buffers, allocate_aligned(step->scratch_bytes()).get());
  }

  std::size_t scratch_bytes(std::size_t kernel, const Bindings& sizes) override {
    return kernel < plan_.setup_count ? 0 : step(kernel, sizes)->scratch_bytes();
  }

  std::unique_ptr<runtime::Replay> record(const runtime::Frame& frame) override {
    Steps steps;
    for (std::size_t kernel = plan_.setup_count; kernel < plan_.kernels.size(); ++kernel) {
      steps.push_back(step(kernel, frame.sizes));
      steps.back()->prepare(frame.buffers, weights_);
    }
    return std::make_unique<Replay>(std::move(steps), plan_.setup_count, frame);
  }

  std::string describe(std::size_t kernel, const Bindings& sizes) override {
    return step(kernel, sizes)->describe();
  }

 private:
  struct Planned {
    Bindings sizes;
    std::shared_ptr<Step> step;
  };

  const std::shared_ptr<Step>& step(std::size_t kernel, const Bindings& sizes) {
    Planned& latest = latest_[kernel];
    if (!latest.step || latest.sizes.values() != sizes.values()) {
      latest = {sizes, plan_step({plan_, plan_.kernels[kernel], sizes, settings_.instructions})};
    }
    return latest.step;
  }

  const kir::Plan& plan_;
  Settings settings_;
  WeightCache weights_;
  std::vector<Planned> latest_;  ///< By kernel.
};

}  // namespace

std::unique_ptr<runtime::Code> make_code(const kir::Plan& plan, const Settings& settings,
                                         const runtime::CompileOptions& /*options*/) {
  return std::make_unique<Code>(plan, settings);
}

}  // namespace gk::cpu
