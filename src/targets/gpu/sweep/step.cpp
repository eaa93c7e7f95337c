#include "targets/gpu/sweep/step.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "targets/gpu/codegen/writer.h"
#include "targets/gpu/sweep/params.cuh"

namespace gk::gpu::sweep {
namespace {

using device::sweep::Candidate;
using device::sweep::kSelectThreads;

constexpr int kThreads = 256;

/// What both operators share: the rows, and their way into Params.
class SweepStep : public Step {
 protected:
  SweepStep(Context& context, const kir::Kernel& kernel)
      : sweep_(std::get<kir::Sweep>(kernel.anchor)),
        busy_threads_(std::int64_t{1024} * context.architecture().multiprocessors) {
    for (std::size_t axis = sweep_.x.dims.size(); axis-- > 0;) {
      if (axis == sweep_.axis || sweep_.x.dims[axis] == 1) continue;
      row_axes_.push_back({sweep_.x.dims[axis], sweep_.x.strides[axis], sweep_.out.strides[axis]});
      rows_ = rows_ * sweep_.x.dims[axis];
    }
    if (row_axes_.empty()) row_axes_.push_back({1, 0, 0});
  }

  FunctionId add(Context& context, std::string name, const std::string& call, int threads) const {
    return context.add(
        {.name = std::move(name),
         .includes = {"targets/gpu/sweep/sweep.cuh"},
         .text = format(
             "using Params = sweep::Params<{}>;\nGK_DEVICE void run(const Params& params) {{ sweep::{}; }}",
             row_axes_.size(), call),
         .max_threads = threads,
         .cost = 6});
  }

  void launch(Recorder& recorder, Launch launch, bool has_candidates = false) const {
    const Bindings& sizes = recorder.frame().sizes;
    launch.append(
        device::sweep::Problem{recorder.address(sweep_.x), recorder.address(sweep_.out),
                               has_candidates ? reinterpret_cast<Candidate*>(recorder.scratch()) : nullptr,
                               rows(sizes), length(sizes), out_length(sizes),
                               sizes(sweep_.x.strides[sweep_.axis]), sizes(sweep_.out.strides[sweep_.axis])});
    for (const Dims& axis : row_axes_)
      launch.append(device::sweep::RowAxis{sizes(axis[0]), sizes(axis[1]), sizes(axis[2])});
    recorder.launch(std::move(launch));
  }

  const kir::Sweep& sweep() const { return sweep_; }
  std::int64_t busy_threads() const { return busy_threads_; }
  std::int64_t rows(const Bindings& sizes) const { return sizes(rows_); }
  std::int64_t length(const Bindings& sizes) const { return sizes(sweep_.x.dims[sweep_.axis]); }
  std::int64_t out_length(const Bindings& sizes) const { return sizes(sweep_.out.dims[sweep_.axis]); }

 private:
  const kir::Sweep& sweep_;
  std::int64_t busy_threads_;
  std::vector<Dims> row_axes_;
  Expr rows_ = 1;
};

class ScanStep final : public SweepStep {
 public:
  ScanStep(Context& context, const kir::Kernel& kernel) : SweepStep(context, kernel) {
    // Rounding errors add up along the whole row, so floats are totalled in fp64.
    const DType total = is_float(sweep().x.type) ? DType::f64 : sweep().x.type;
    function_ =
        add(context, kernel.name,
            format("scan<{}, {}>(params, {}, {})", stored_type(sweep().x.type), stored_type(sweep().out.type),
                   identity_of(*sweep().fn, total), merge_of(*sweep().fn)),
            kThreads);
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    return format("rows of {} threads", team(sizes));
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const Bindings& sizes = recorder.frame().sizes;
    const Dim3 block{team(sizes), kThreads / team(sizes)};
    launch(recorder, {.function = function_,
                      .grid = {divide_up(rows(sizes), block.y)},
                      .block = block,
                      .shared_bytes = kThreads * sizeof(double)});
  }

 private:
  /// Threads read best side by side: along the row if that is dense, else across rows if there are enough.
  std::int64_t team(const Bindings& sizes) const {
    const std::int64_t most = sweep().x.strides[sweep().axis] == 1 ? kThreads : busy_threads() / rows(sizes);
    return power_of_two(std::min(length(sizes) / 4, most), 1, kThreads);
  }

  FunctionId function_ = 0;
};

class TopkStep final : public SweepStep {
 public:
  TopkStep(Context& context, const kir::Kernel& kernel) : SweepStep(context, kernel) {
    const std::string arguments = format("<{}, {}>(params)", stored_type(sweep().x.type), sweep().largest);
    rank_ = add(context, kernel.name + "_rank", "rank" + arguments, kThreads);
    if (!provably_le(sweep().x.dims[sweep().axis], kLongestRankedRow)) {
      select_ = add(context, kernel.name + "_select", "select" + arguments, kSelectThreads);
    }
  }

  std::size_t scratch_bytes(const Bindings& sizes, int /*choice*/) const override {
    return selects(sizes) ? rows(sizes) * out_length(sizes) * sizeof(Candidate) : 0;
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    return selects(sizes) ? "select, then rank" : "rank";
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const Bindings& sizes = recorder.frame().sizes;
    if (length(sizes) > std::numeric_limits<std::int32_t>::max()) {
      fail(ErrorKind::unsupported, "A top-k over {} elements is too long for the GPU. Use the cpu target.",
           length(sizes));
    }
    if (selects(sizes))
      launch(recorder, {.function = select_, .grid = {rows(sizes)}, .block = {kSelectThreads}}, true);
    const std::int64_t count = selects(sizes) ? out_length(sizes) : length(sizes);
    const std::int64_t team =
        power_of_two(std::min(count / 4, busy_threads() / (rows(sizes) * count)), 1, 32);
    launch(recorder,
           {.function = rank_,
            .grid = {divide_up(rows(sizes) * count, kThreads / team)},
            .block = {team, kThreads / team}},
           selects(sizes));
  }

 private:
  static constexpr std::int64_t kLongestRankedRow = 512;

  /// Ranking compares every pair, so long rows are first cut down to their top k.
  bool selects(const Bindings& sizes) const {
    return length(sizes) > kLongestRankedRow && out_length(sizes) < length(sizes);
  }

  FunctionId rank_ = 0;
  FunctionId select_ = 0;
};

}  // namespace

bool has_kernel(const ir::Instruction& instruction) {
  constexpr std::int64_t kMostRanked = 65536;
  if (is_coded(instruction.inputs[0]->dtype())) return false;
  return instruction.is(ir::Op::scan) || provably_le(instruction.attributes.expr("k"), kMostRanked);
}

std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel) {
  if (std::get<kir::Sweep>(kernel.anchor).fn) return std::make_unique<ScanStep>(context, kernel);
  return std::make_unique<TopkStep>(context, kernel);
}

}  // namespace gk::gpu::sweep
