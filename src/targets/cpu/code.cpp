#include "targets/cpu/code.h"

#include <algorithm>

#include "runtime/tracing.h"
#include "targets/cpu/anchors/anchors.h"
#include "targets/cpu/anchors/operand.h"
#include "targets/cpu/loops/loops.h"
#include "targets/cpu/onednn/steps.h"
#include "targets/cpu/threads.h"
#include "targets/cpu/tuning.h"

namespace gk::cpu {
namespace {

using Steps = std::vector<std::shared_ptr<Step>>;

class EmptyStep final : public Step {
 public:
  std::string describe() const override { return "empty"; }
  void run(Buffers /*buffers*/, std::byte* /*scratch*/) const override {}
};

/// What decides how kernels run.
struct Policy {
  Settings settings;
  runtime::CompileOptions options;
  const onednn::Library* library = nullptr;
};

std::unique_ptr<Step> plan_exactly(const Site& site) {
  const auto& anchor = site.kernel.anchor;
  if (const auto* matmul = std::get_if<kir::Matmul>(&anchor)) return plan_matmul(site, *matmul);
  if (const auto* conv = std::get_if<kir::Conv>(&anchor)) return plan_conv(site, *conv);
  if (const auto* attention = std::get_if<kir::Attention>(&anchor)) return plan_attention(site, *attention);
  if (const auto* norm = std::get_if<kir::GroupNorm>(&anchor)) return plan_group_norm(site, *norm);
  return plan_loops(site);
}

std::unique_ptr<Step> plan_step(const Site& site, const Policy& policy) {
  const auto& axes = site.kernel.axes;
  if (std::any_of(axes.begin(), axes.end(),
                  [&](const kir::Axis& axis) { return site.sizes(axis.extent) == 0; })) {
    return std::make_unique<EmptyStep>();
  }
  // Without tuning, the first that applies is taken.
  std::vector<std::unique_ptr<Step>> candidates;
  const auto consider = [&](const auto& plan) {
    if (!candidates.empty() && !policy.options.exhaustive_tune) return;
    if (std::unique_ptr<Step> step = plan()) candidates.push_back(std::move(step));
  };
  const auto* conv = std::get_if<kir::Conv>(&site.kernel.anchor);
  if (policy.library != nullptr && wants_onednn(site.kernel, policy.settings, policy.options)) {
    consider([&] { return onednn::plan_step(site, *policy.library, policy.settings.prefer_onednn); });
  }
  // Its sums of integers are not exact, which will do only if they are rounded to bytes.
  const auto stores_bytes = [&] {
    return size_of(site.plan.buffers[site.kernel.stores[0].buffer].type) == 1;
  };
  if (conv != nullptr && policy.options.fast_math && (is_float(conv->x.type) || stores_bytes()))
    consider([&] { return plan_winograd(site, *conv); });
  consider([&] { return plan_exactly(site); });
  return fastest_of(std::move(candidates));
}

/// Whether it is a matmul or conv with something to compute. Hints may be too small for that.
bool is_product_at(const kir::Kernel& kernel, const Bindings& sizes) {
  Dims extents;
  if (const auto* conv = std::get_if<kir::Conv>(&kernel.anchor)) {
    extents = conv->out;
  } else if (const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor)) {
    extents = matmul->a.dims;
  } else {
    return false;
  }
  for (const kir::Axis& axis : kernel.axes) extents.push_back(axis.extent);
  return std::all_of(extents.begin(), extents.end(), [&](Expr extent) { return sizes(extent) > 0; });
}

/// Whether a matmul needs nothing of its weights' buffer but one packed copy.
bool is_only_packed(const kir::Plan& plan, const kir::Kernel& kernel, const kir::Matmul& matmul) {
  const kir::View& b = matmul.b;
  return is_fixed(plan, b) && b.dims[2].is_constant() && b.dims[3].is_constant() &&
         matmul.a.buffer != b.buffer &&
         std::none_of(kernel.nodes.begin(), kernel.nodes.end(),
                      [&](const kir::Node& node) { return node.buffer == b.buffer; });
}

class Replay final : public runtime::Replay {
 public:
  /// `steps` are those of the kernels from `first` on.
  Replay(Steps steps, std::size_t first, runtime::Frame frame, TeamLauncher team)
      : steps_(std::move(steps)), first_(first), frame_(std::move(frame)), team_(team) {}

  void run() override {
    for (std::size_t index = 0; index < steps_.size(); ++index) run_kernel(index);
  }

  std::vector<double> profile() override {
    std::vector<double> times;
    for (const runtime::Interval& interval : timeline()) times.push_back(interval.duration);
    return times;
  }

  std::vector<runtime::Interval> timeline() override {
    std::vector<runtime::Interval> times(steps_.size());
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      const double start = runtime::host_clock();
      run_kernel(index);
      times[index] = {start, runtime::host_clock() - start};
    }
    return times;
  }

  void run_kernel(std::size_t index) override {
    const BorrowedTeam borrowed(team_);
    steps_[index]->run(frame_.buffers, frame_.scratch[first_ + index]);
  }

  bool rebind(const runtime::Frame& frame) override {
    if (frame.sizes.values() != frame_.sizes.values()) return false;
    frame_ = frame;
    return true;
  }

 private:
  Steps steps_;
  std::size_t first_;
  runtime::Frame frame_;
  TeamLauncher team_;
};

class Code final : public runtime::Code {
 public:
  Code(const kir::Plan& plan, Policy policy)
      : plan_(plan), policy_(std::move(policy)), latest_(plan.kernels.size()) {}

  void run_setup(std::size_t kernel, const runtime::Frame& frame) override {
    // What is packed for a kernel that runs once is not worth keeping.
    WeightCache weights;
    Step& once = *step(kernel, frame.sizes);
    once.prepare(frame.buffers, weights);
    once.run(frame.buffers, frame.scratch[kernel]);
    latest_[kernel] = {};
  }

  /// Packs weights as typical sizes want them, so that the first run is like any other.
  std::vector<kir::BufferId> load(std::size_t index, const runtime::Frame& frame) override {
    const kir::Kernel& kernel = plan_.kernels[index];
    Bindings typical;
    for (const Expr symbol : symbols_of(plan_, kernel)) typical.set(symbol, symbol.hint());
    if (!is_product_at(kernel, typical)) return {};
    step(index, typical)->prepare(frame.buffers, weights_);
    const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor);
    if (matmul != nullptr && policy_.library == nullptr && is_only_packed(plan_, kernel, *matmul))
      return {matmul->b.buffer};
    return {};
  }

  std::size_t scratch_bytes(std::size_t kernel, const Bindings& sizes) override {
    return step(kernel, sizes)->scratch_bytes();
  }

  std::unique_ptr<runtime::Replay> record(const runtime::Frame& frame) override {
    Steps steps;
    for (std::size_t kernel = plan_.setup_count; kernel < plan_.kernels.size(); ++kernel) {
      steps.push_back(step(kernel, frame.sizes));
      steps.back()->prepare(frame.buffers, weights_);
    }
    return std::make_unique<Replay>(std::move(steps), plan_.setup_count, frame,
                                    policy_.library != nullptr ? policy_.library->team : nullptr);
  }

  std::string describe(std::size_t kernel, const Bindings& sizes) override {
    return step(kernel, sizes)->describe();
  }

 private:
  struct Planned {
    std::vector<Expr> symbols;
    Ints sizes;
    std::shared_ptr<Step> step;
  };

  Site site(std::size_t kernel, const Bindings& sizes) const {
    return {plan_, plan_.kernels[kernel], sizes, policy_.settings.instructions};
  }

  /// A step is planned again only if a size that its own kernel uses has changed, as few do in decoding.
  const std::shared_ptr<Step>& step(std::size_t kernel, const Bindings& sizes) {
    Planned& latest = latest_[kernel];
    if (!latest.step) latest.symbols = symbols_of(plan_, plan_.kernels[kernel]);
    if (Ints values = sizes(latest.symbols); !latest.step || values != latest.sizes) {
      latest.step = plan_step(site(kernel, sizes), kernel < plan_.setup_count ? Policy{} : policy_);
      latest.sizes = std::move(values);
    }
    return latest.step;
  }

  const kir::Plan& plan_;
  Policy policy_;
  WeightCache weights_;
  std::vector<Planned> latest_;  ///< By kernel.
};

}  // namespace

bool wants_onednn(const kir::Kernel& kernel, const Settings& settings,
                  const runtime::CompileOptions& options) {
  const bool is_product =
      std::holds_alternative<kir::Matmul>(kernel.anchor) || std::holds_alternative<kir::Conv>(kernel.anchor);
  return is_product && (settings.prefer_onednn || options.exhaustive_tune ||
                        (settings.instructions == best_instruction_set() && onednn::is_preferred(kernel)));
}

std::unique_ptr<runtime::Code> make_code(const kir::Plan& plan, const Settings& settings,
                                         const runtime::CompileOptions& options,
                                         const onednn::Library* library) {
  return std::make_unique<Code>(plan, Policy{settings, options, library});
}

}  // namespace gk::cpu
