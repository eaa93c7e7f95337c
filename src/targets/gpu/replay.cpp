#include "targets/gpu/replay.h"

#include <algorithm>
#include <utility>

#include "targets/gpu/timeline.h"

namespace gk::gpu {
namespace {

using runtime::Frame;

/// How far apart two kernels may be in the plan and still run side by side.
constexpr int kReach = 8;

/// Whether a graph's node can be turned into the other in place. The driver does not recount clusters.
bool is_alike(const GraphNode& a, const GraphNode& b) {
  return !a.call && a.function == b.function && a.launch.starts_early == b.launch.starts_early &&
         a.launch.cluster == b.launch.cluster &&
         (a.launch.cluster.count() == 1 || a.launch.grid == b.launch.grid);
}

class GraphReplay final : public runtime::Replay, public runtime::Series {
 public:
  GraphReplay(Program& program, const kir::Plan& plan, std::span<const CompiledKernel> kernels,
              std::span<const Frame> frames)
      : program_(program),
        plan_(plan),
        kernels_(kernels),
        frames_(frames.begin(), frames.end()),
        counters_(program) {
    tune(frames.front());
    std::vector<Sequence> working;
    std::size_t nodes = 0;
    for (const Frame& frame : frames) {
      for (const CompiledKernel& kernel : kernels) {
        const Sequence& sequence = sequences_.emplace_back(kernel.record(frame, counters_));
        places_.push_back({std::exchange(nodes, nodes + sequence.size()), working.size()});
        if (sequence.empty()) continue;
        working.push_back(sequence);
        footprints_.push_back(footprint_of(kernel, frame));
      }
    }
    after_ = order_kernels(footprints_, kReach);
    if (nodes > 0) graph_ = program.platform.driver().make_graph(link(std::move(working), after_));
  }

  void run() override {
    if (graph_) graph_->launch();
  }

  std::vector<double> profile() override { return time_sequences(program_, sequences_); }

  std::vector<runtime::Interval> timeline() override {
    if (!timeline_) timeline_ = std::make_unique<Timeline>(program_, sequences_);
    return timeline_->run();
  }

  void run_kernel(std::size_t index) override {
    for (const GraphNode& node : sequences_.at(index)) program_.platform.driver().launch(node);
  }

  bool rebind(const Frame& frame) override { return rebind_all({&frame, 1}); }

  /// Touches only the kernels whose sizes or addresses change, which in decoding are few.
  bool rebind_all(std::span<const Frame> frames) override {
    tune(frames.front());
    std::vector<std::pair<std::size_t, Sequence>> changes;
    std::vector<Footprint> footprints = footprints_;
    for (std::size_t i = 0; i < sequences_.size(); ++i) {
      const CompiledKernel& kernel = kernels_[i % kernels_.size()];
      const Frame& frame = frames[i / kernels_.size()];
      if (kernel.is_same_in(frames_[i / kernels_.size()], frame)) continue;
      const Sequence& now = changes.emplace_back(i, kernel.record(frame, counters_)).second;
      if (!std::equal(sequences_[i].begin(), sequences_[i].end(), now.begin(), now.end(), is_alike))
        return false;
      if (!now.empty()) footprints[places_[i].footprint] = footprint_of(kernel, frame);
    }
    if (order_kernels(footprints, kReach) != after_) return false;
    for (auto& [i, now] : changes) {
      for (std::size_t node = 0; node < now.size(); ++node) {
        if (now[node].launch != sequences_[i][node].launch)
          graph_->update(places_[i].first_node + node, now[node]);
      }
      sequences_[i] = std::move(now);
    }
    footprints_ = std::move(footprints);
    frames_.assign(frames.begin(), frames.end());
    timeline_.reset();
    return true;
  }

 private:
  struct Place {
    std::size_t first_node;
    std::size_t footprint;  ///< Only kernels that have work have one.
  };

  /// Of the kernel that was last recorded. All kernels share the counters, so their object stands for them.
  Footprint footprint_of(const CompiledKernel& kernel, const Frame& frame) const {
    Footprint footprint = kernel.footprint(frame);
    if (counters_.in_use()) footprint.writes.push_back(std::as_bytes(std::span(&counters_, 1)));
    return footprint;
  }

  /// Trials read whatever the temporaries hold, so their faults go to flags of their own.
  void tune(const Frame& frame) {
    if (!program_.options.exhaustive_tune) return;
    const runtime::Memory flags =
        program_.target->device().allocate(plan_.faults.size() * sizeof(std::int32_t));
    Frame trial = frame;
    for (std::size_t id = 0; id < plan_.buffers.size(); ++id) {
      if (plan_.buffers[id].role == kir::Buffer::Role::status) trial.buffers[id] = flags.get();
    }
    for (const CompiledKernel& kernel : kernels_) kernel.tune(trial, counters_);
  }

  Program& program_;
  const kir::Plan& plan_;
  std::span<const CompiledKernel> kernels_;
  std::vector<Frame> frames_;
  Counters counters_;
  std::vector<Sequence> sequences_;  ///< By frame, then by kernel.
  std::vector<Place> places_;
  std::vector<Footprint> footprints_;
  std::vector<std::vector<int>> after_;
  std::unique_ptr<Graph> graph_;
  std::unique_ptr<Timeline> timeline_;
};

}  // namespace

std::unique_ptr<runtime::Replay> make_replay(Program& program, const kir::Plan& plan,
                                             std::span<const CompiledKernel> kernels, const Frame& frame) {
  return std::make_unique<GraphReplay>(program, plan, kernels, std::span(&frame, 1));
}

std::unique_ptr<runtime::Series> make_series(Program& program, const kir::Plan& plan,
                                             std::span<const CompiledKernel> kernels,
                                             std::span<const Frame> frames) {
  return std::make_unique<GraphReplay>(program, plan, kernels, frames);
}

}  // namespace gk::gpu
