#include "targets/gpu/loops/step.h"

#include <algorithm>

#include "targets/gpu/loops/params.cuh"
#include "targets/gpu/loops/printer.h"

namespace gk::gpu::loops {
namespace {

using Team = Schedule::Team;

constexpr std::int64_t kValueBytes = 8;  ///< Room for a total of any type.

struct Shape {
  std::int64_t items = 0;
  std::int64_t items_per_block = 1;
  std::int64_t team = 1;
  std::int64_t splits = 1;
};

class LoopStep final : public Step {
 public:
  LoopStep(Context& context, const kir::Kernel& kernel, Schedule schedule, bool runs_once)
      : architecture_(context.architecture()),
        schedule_(std::move(schedule)),
        items_(schedule_.items()),
        chunks_(schedule_.chunks()),
        arguments_(context.plan()) {
    for (const auto& pass : reduction_passes(kernel)) {
      ++passes_;
      reductions_ += static_cast<std::int64_t>(pass.size());
    }
    stores_elements_ = std::any_of(kernel.stores.begin(), kernel.stores.end(),
                                   [&](const kir::Store& store) { return is_per_element(kernel, store); });
    function_ = context.add({.name = kernel.name,
                             .includes = {"targets/gpu/loops/teams.cuh"},
                             .text = print_kernel(context.plan(), kernel, schedule_, runs_once, arguments_),
                             .max_threads = schedule_.team == Team::single ? 256 : kMaxThreads,
                             .cost = 3 + 3 * passes_ + static_cast<int>(kernel.nodes.size() / 8)});
  }

  std::size_t scratch_bytes(const Bindings& sizes, int /*choice*/) const override {
    const Shape shape = shape_for(sizes);
    return shape.splits == 1 ? 0
                             : reductions_ * shape.items * shape.splits * totals_per_thread() * kValueBytes;
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    const Shape shape = shape_for(sizes);
    const std::string lanes =
        format("{} {}", schedule_.lanes.width, schedule_.interleaved ? "interleaved" : "wide");
    if (schedule_.team == Team::single) return format("{}, {}", passes_ > 0 ? "windows" : "pointwise", lanes);
    return format("{} of {} threads, {}{}{}", schedule_.team == Team::row ? "rows" : "columns", shape.team,
                  lanes, schedule_.holding_team != 0 ? ", in registers" : "",
                  shape.splits > 1 ? format(", split {}", shape.splits) : "");
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const Shape shape = shape_for(recorder.frame().sizes);
    if (shape.splits == 1) return record_pass(recorder, shape, -1, 1);
    for (int pass = 0; pass < passes_; ++pass) record_pass(recorder, shape, pass, shape.splits);
    record_pass(recorder, shape, passes_, stores_elements_ ? shape.splits : 1);
  }

 private:
  std::int64_t totals_per_thread() const { return schedule_.team == Team::row ? 1 : schedule_.lanes.width; }

  /// Small blocks spread little work over the whole device; large ones cost less to start.
  std::int64_t block_for(std::int64_t threads) const {
    return power_of_two(threads / (2 * architecture_.multiprocessors), architecture_.warp_size, 256);
  }

  Shape shape_for(const Bindings& sizes) const {
    Shape shape{sizes(items_)};
    const std::int64_t items = std::max<std::int64_t>(shape.items, 1);
    if (schedule_.team == Team::single) {
      const std::int64_t lanes = schedule_.interleaved ? schedule_.lanes.width : 1;
      shape.items_per_block = lanes * block_for(items / lanes);
      return shape;
    }
    const std::int64_t chunks = sizes(chunks_);
    const std::int64_t busy_threads = std::int64_t{1024} * architecture_.multiprocessors;
    if (schedule_.team == Team::row) {
      // Long rows get many threads even when rows abound, so that later passes find them in the cache.
      const std::int64_t wanted = std::max({std::min<std::int64_t>(chunks, architecture_.warp_size),
                                            chunks / 8, std::min(chunks / 2, busy_threads / items)});
      shape.team =
          schedule_.holding_team != 0 ? schedule_.holding_team : power_of_two(wanted, 1, kMaxThreads);
      shape.items_per_block = std::max<std::int64_t>(block_for(items * shape.team) / shape.team, 1);
    } else {
      const std::int64_t columns =
          power_of_two(items / architecture_.multiprocessors, std::min<std::int64_t>(items, 8), 32);
      shape.team = power_of_two(std::min(chunks / 2, busy_threads / items), 1, kMaxThreads / columns);
      shape.items_per_block = std::max(columns, block_for(items * shape.team) / shape.team);
    }
    // Another launch is worth it only to a thread that would otherwise have a long way to go.
    constexpr std::int64_t kChunksPerThread = 8;
    if (schedule_.can_split() && chunks >= 4 * kChunksPerThread * shape.team) {
      shape.splits = std::max<std::int64_t>(
          std::min(busy_threads / (items * shape.team), chunks / (kChunksPerThread * shape.team)), 1);
    }
    return shape;
  }

  void record_pass(Recorder& recorder, const Shape& shape, int pass, std::int64_t splits) const {
    Launch launch{.function = function_, .grid = {divide_up(shape.items, shape.items_per_block), splits}};
    if (schedule_.team == Team::single) {
      launch.block = {shape.items_per_block / (schedule_.interleaved ? schedule_.lanes.width : 1)};
    } else if (schedule_.team == Team::row) {
      launch.block = {shape.team, shape.items_per_block};
      if (shape.team > architecture_.warp_size)
        launch.shared_bytes = launch.block.count() / architecture_.warp_size * kValueBytes;
    } else {
      launch.block = {shape.items_per_block, shape.team};
      launch.shared_bytes = launch.block.count() * totals_per_thread() * kValueBytes;
    }
    auto* partials = reinterpret_cast<device::u64*>(shape.splits > 1 ? recorder.scratch() : nullptr);
    launch.append(device::SplitPasses{partials, static_cast<int>(shape.splits), pass});
    arguments_.append(launch, recorder.frame());
    recorder.launch(std::move(launch));
  }

  const Architecture& architecture_;
  Schedule schedule_;
  Expr items_;
  Expr chunks_;
  Arguments arguments_;
  FunctionId function_ = 0;
  int passes_ = 0;
  std::int64_t reductions_ = 0;
  bool stores_elements_ = false;
};

/// A kernel that vectors suit only at round sizes, compiled both with them and without.
class RoundOrOddStep final : public Step {
 public:
  RoundOrOddStep(Substitution rounding, std::unique_ptr<Step> round, std::unique_ptr<Step> odd)
      : rounding_(std::move(rounding)), round_(std::move(round)), odd_(std::move(odd)) {}

  std::size_t scratch_bytes(const Bindings& sizes, int choice) const override {
    return at(sizes).scratch_bytes(sizes, choice);
  }
  std::string describe(const Bindings& sizes, int choice) const override {
    return at(sizes).describe(sizes, choice);
  }
  void record(Recorder& recorder, int choice) const override {
    at(recorder.frame().sizes).record(recorder, choice);
  }

 private:
  const Step& at(const Bindings& sizes) const {
    const bool is_round = std::all_of(rounding_.begin(), rounding_.end(), [&](const auto& pair) {
      return sizes(pair.first) == sizes(pair.second);
    });
    return is_round ? *round_ : *odd_;
  }

  Substitution rounding_;
  std::unique_ptr<Step> round_;
  std::unique_ptr<Step> odd_;
};

kir::Kernel substituted(kir::Kernel kernel, const Substitution& substitution) {
  const auto apply = [&](Expr& expr) { expr = substitute(expr, substitution); };
  for (kir::Axis& axis : kernel.axes) apply(axis.extent);
  for (kir::Axis& axis : kernel.reduce_axes) apply(axis.extent);
  for (kir::Store& store : kernel.stores) apply(store.offset);
  for (kir::Node& node : kernel.nodes) {
    apply(node.expr);
    apply(node.limit);
  }
  return kernel;
}

}  // namespace

std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel, bool runs_once) {
  const Schedule schedule = choose_schedule(context.plan(), kernel);
  auto step = std::make_unique<LoopStep>(context, kernel, schedule, runs_once);
  if (schedule.rounding.empty()) return step;
  const kir::Kernel round = substituted(kernel, schedule.rounding);
  const Schedule round_schedule = choose_schedule(context.plan(), round);
  if (round_schedule.interleaved || round_schedule.lanes.width == 1) return step;
  return std::make_unique<RoundOrOddStep>(
      schedule.rounding, std::make_unique<LoopStep>(context, round, round_schedule, runs_once),
      std::move(step));
}

}  // namespace gk::gpu::loops
