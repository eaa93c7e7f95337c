// The host's side of topk.cuh.
#include <algorithm>
#include <limits>

#include "base/error.h"
#include "targets/gpu/codegen/writer.h"
#include "targets/gpu/sweep/rows.h"

namespace gk::gpu::sweep {
namespace {

using device::sweep::Candidate;
using device::sweep::kMergeWays;
using device::sweep::kSelectThreads;
using device::sweep::SortPass;

constexpr int kThreads = 256;
/// Ranking compares every pair, so longer rows are cut down to their top k, or ranked in runs and merged.
constexpr std::int64_t kLongestRankedRow = 512;
constexpr std::int64_t kRun = 128;

class TopkStep final : public SweepStep {
 public:
  TopkStep(Context& context, const kir::Kernel& kernel) : SweepStep(context, kernel) {
    const auto function = [&](std::string_view name, int threads) {
      return add(context, "SortPass",
                 {.name = format("{}_{}", kernel.name, name),
                  .includes = {"targets/gpu/sweep/topk.cuh"},
                  .text = format("{}<{}, {}>(params)", name, stored_type(sweep().x.type), sweep().largest),
                  .max_threads = threads});
    };
    const Expr length = sweep().x.dims[sweep().axis];
    const Expr k = sweep().out.dims[sweep().axis];
    rank_ = function("rank", kThreads);
    if (provably_le(length, kLongestRankedRow)) return;
    if (k != length) select_ = function("select", kSelectThreads);
    if (!provably_le(k, kLongestRankedRow)) merge_ = function("merge", kThreads);
  }

  std::size_t scratch_bytes(const Bindings& sizes, int /*choice*/) const override {
    const int copies = merges(sizes) ? 2 : static_cast<int>(selects(sizes));
    return copies * rows(sizes) * count(sizes) * sizeof(Candidate);
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    return format("{}rank{}", selects(sizes) ? "select, then " : "", merges(sizes) ? " and merge" : "");
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const Bindings& sizes = recorder.frame().sizes;
    if (length(sizes) > std::numeric_limits<std::int32_t>::max()) {
      fail(ErrorKind::unsupported, "A top-k over {} elements is too long for the GPU. Use the cpu target.",
           length(sizes));
    }
    const std::int64_t items = rows(sizes) * count(sizes);
    auto* scratch = reinterpret_cast<Candidate*>(recorder.scratch());
    SortPass pass{.count = count(sizes), .run = merges(sizes) ? kRun : count(sizes)};
    // Each launch reads what the one before it wrote.
    const auto next = [&](bool is_last) -> const SortPass& {
      pass.from = pass.to;
      pass.to = is_last ? nullptr : scratch + (pass.from == scratch ? items : 0);
      return pass;
    };

    if (selects(sizes))
      launch(recorder, {.function = select_, .grid = {rows(sizes)}, .block = {kSelectThreads}}, next(false));
    const std::int64_t team =
        power_of_two(std::min<std::int64_t>(pass.run / 4, busy_threads() / items), 1, 32);
    launch(recorder,
           {.function = rank_, .grid = {divide_up(items, kThreads / team)}, .block = {team, kThreads / team}},
           next(!merges(sizes)));
    for (; pass.run < pass.count; pass.run *= kMergeWays) {
      launch(recorder, {.function = merge_, .grid = {divide_up(items, kThreads)}, .block = {kThreads}},
             next(pass.run * kMergeWays >= pass.count));
    }
  }

 private:
  bool selects(const Bindings& sizes) const {
    return length(sizes) > kLongestRankedRow && out_length(sizes) < length(sizes);
  }
  /// Of the candidates in a row that are put in order.
  std::int64_t count(const Bindings& sizes) const {
    return selects(sizes) ? out_length(sizes) : length(sizes);
  }
  /// More launches pay only when all pairs would give each of the device's threads a long loop.
  bool merges(const Bindings& sizes) const {
    return count(sizes) > kLongestRankedRow &&
           rows(sizes) * count(sizes) > kRun * busy_threads() / count(sizes);
  }

  FunctionId rank_ = 0;
  FunctionId select_ = 0;
  FunctionId merge_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_topk_step(Context& context, const kir::Kernel& kernel) {
  return std::make_unique<TopkStep>(context, kernel);
}

}  // namespace gk::gpu::sweep
