#include "targets/gpu/library_step.h"

#include <limits>
#include <numeric>

#include "targets/gpu/device/detached_params.cuh"
#include "targets/gpu/epilogue.h"

namespace gk::gpu {
namespace {

constexpr std::int64_t kScratchAlignment = 256;

/// Applies a kernel's epilogue to the raw result at the start of its scratch memory.
class DetachedEpilogue {
 public:
  DetachedEpilogue(Context& context, const kir::Kernel& kernel)
      : width_(static_cast<int>(std::gcd(kernel.axes.back().extent.known_divisor(), std::int64_t{4}))),
        epilogue_(context.plan(), kernel, {.width = width_}),
        function_(context.add(
            {.name = kernel.name,
             .includes = {"targets/gpu/device/detached.cuh"},
             .text = epilogue_.text() +
                     "struct Params { DetachedParams own; Epilogue::Args epilogue; };\n"
                     "GK_DEVICE void run(const Params& p) { run_detached<Epilogue>(p.own, p.epilogue); }",
             .max_threads = kThreads,
             .cost = 4})) {
    for (const kir::Axis& axis : kernel.axes) extents_.push_back(axis.extent);
    extents_.back() = floor_div(extents_.back(), width_);
  }

  void record(Recorder& recorder) const {
    device::DetachedParams params{reinterpret_cast<const float*>(recorder.scratch()), 1};
    for (std::size_t axis = 0; axis < extents_.size(); ++axis) {
      params.extents[axis] = make_divisor(recorder.size(extents_[axis]));
      params.items *= params.extents[axis].value;
    }
    Launch launch{.function = function_, .grid = {divide_up(params.items, kThreads)}, .block = {kThreads}};
    launch.append(params);
    epilogue_.append_arguments(launch, recorder.frame());
    recorder.launch(std::move(launch));
  }

 private:
  static constexpr int kThreads = 256;
  int width_;
  Epilogue epilogue_;
  FunctionId function_;
  Dims extents_;
};

class LibraryStep final : public Step {
 public:
  LibraryStep(Context& context, const kir::Kernel& kernel, Planner planner)
      : planner_(std::move(planner)),
        count_(context.options().exhaustive_tune ? 6 : 1),
        fused_(kir::as_simple_epilogue(context.plan(), kernel)),
        epilogue_(context, kernel) {
    Dims dims;
    for (const kir::Axis& axis : kernel.axes) dims.push_back(axis.extent);
    if (const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor)) {
      operands_ = {matmul->a, matmul->b};
      dims.back() = dims.back() * matmul->parts;
    } else {
      operands_ = {std::get<kir::Conv>(kernel.anchor).x, std::get<kir::Conv>(kernel.anchor).w};
    }
    raw_.out = {.dims = dims, .strides = dense_strides(dims)};
    raw_elements_ = product(dims);
  }

  int choices(const Bindings& sizes) const override {
    return static_cast<int>(plan(sizes).algorithms.size());
  }

  std::size_t scratch_bytes(const Bindings& sizes, int choice) const override {
    const Planned& planned = plan(sizes);
    return planned.raw_bytes + planned.algorithms[choice].workspace_bytes;
  }

  std::string describe(const Bindings& sizes, int choice) const override {
    const Planned& planned = plan(sizes);
    return planned.algorithms[choice].description + (planned.raw_bytes > 0 ? ", then the epilogue" : "");
  }

  void record(Recorder& recorder, int choice) const override {
    const Planned& planned = plan(recorder.frame().sizes);
    LibraryOperands operands{.first = recorder.address(operands_[0]),
                             .second = recorder.address(operands_[1]),
                             .out = recorder.scratch(),
                             .workspace = recorder.scratch() + planned.raw_bytes};
    if (planned.raw_bytes == 0) {
      operands.out = recorder.address(fused_->out);
      if (fused_->bias) operands.bias = recorder.address(*fused_->bias);
      if (fused_->residual) operands.residual = recorder.address(*fused_->residual);
    }
    recorder.call_library(
        [run = planned.algorithms[choice].run, operands](void* stream) { run(operands, stream); });
    if (planned.raw_bytes > 0) epilogue_.record(recorder);
  }

 private:
  struct Planned {
    std::vector<Algorithm> algorithms;
    std::size_t raw_bytes = 0;  ///< 0 if the epilogue is fused.
  };

  /// One recording asks several times about the same sizes.
  const Planned& plan(const Bindings& sizes) const {
    if (planned_ && planned_sizes_.values() == sizes.values()) return *planned_;
    Planned planned;
    if (fused_) planned.algorithms = planner_(*fused_, sizes, count_);
    if (planned.algorithms.empty() && sizes(raw_elements_) <= std::numeric_limits<std::int32_t>::max()) {
      planned = {planner_(raw_, sizes, count_),
                 static_cast<std::size_t>(round_up(sizes(raw_elements_) * 4, kScratchAlignment))};
    }
    planned_sizes_ = sizes;
    return planned_.emplace(std::move(planned));
  }

  Planner planner_;
  int count_;
  std::vector<kir::View> operands_;
  std::optional<kir::SimpleEpilogue> fused_;
  DetachedEpilogue epilogue_;
  kir::SimpleEpilogue raw_;
  Expr raw_elements_;
  mutable Bindings planned_sizes_;
  mutable std::optional<Planned> planned_;
};

}  // namespace

std::unique_ptr<Step> make_library_step(Context& context, const kir::Kernel& kernel, Planner planner) {
  return std::make_unique<LibraryStep>(context, kernel, std::move(planner));
}

int alignment_of(const kir::View& view, const Bindings& sizes, int limit) {
  return static_cast<int>(
      std::gcd(sizes(view.offset) * static_cast<std::int64_t>(size_of(view.type)), std::int64_t{limit}));
}

}  // namespace gk::gpu
