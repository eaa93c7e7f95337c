#include "targets/gpu/replay.h"

#include <algorithm>
#include <utility>

namespace gk::gpu {
namespace {

using runtime::Frame;

/// How far apart two kernels may be in the plan and still run side by side.
constexpr int kReach = 1;

/// Whether a graph's node can be turned into the other in place.
bool is_alike(const GraphNode& a, const GraphNode& b) {
  return !a.call && a.function == b.function && a.launch.cluster == b.launch.cluster &&
         a.launch.starts_early == b.launch.starts_early;
}

class GraphReplay final : public runtime::Replay {
 public:
  GraphReplay(Program& program, const kir::Plan& plan, std::span<const CompiledKernel> kernels,
              const Frame& frame)
      : program_(program), plan_(plan), kernels_(kernels), frame_(frame), counters_(program) {
    tune(frame);
    std::vector<Sequence> working;
    std::size_t nodes = 0;
    for (const CompiledKernel& kernel : kernels) {
      const Sequence& sequence = sequences_.emplace_back(kernel.record(frame, counters_));
      first_nodes_.push_back(std::exchange(nodes, nodes + sequence.size()));
      if (!sequence.empty()) working.push_back(sequence);
      uses_counters_.push_back(!sequence.empty() && counters_.in_use());
    }
    after_ = order(frame);
    if (nodes > 0) graph_ = program.platform.driver().make_graph(link(std::move(working), after_));
  }

  void run() override {
    if (graph_) graph_->launch();
  }

  std::vector<double> profile() override { return time_sequences(program_, sequences_); }

  /// Touches only the kernels whose sizes or addresses change, which in decoding are few.
  bool rebind(const Frame& frame) override {
    tune(frame);
    std::vector<std::pair<std::size_t, Sequence>> changes;
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      if (kernels_[i].is_same_in(frame_, frame)) continue;
      const Sequence& sequence = changes.emplace_back(i, kernels_[i].record(frame, counters_)).second;
      if (!std::equal(sequences_[i].begin(), sequences_[i].end(), sequence.begin(), sequence.end(), is_alike))
        return false;
      if (kReach > 1 && !sequence.empty() && counters_.in_use() && !uses_counters_[i]) return false;
    }
    if (kReach > 1 && order(frame) != after_) return false;
    for (auto& [i, sequence] : changes) {
      for (std::size_t node = 0; node < sequence.size(); ++node) {
        if (sequence[node].launch != sequences_[i][node].launch)
          graph_->update(first_nodes_[i] + node, sequence[node]);
      }
      sequences_[i] = std::move(sequence);
    }
    frame_ = frame;
    return true;
  }

 private:
  /// Of the kernels that have work.
  std::vector<std::vector<int>> order(const Frame& frame) const {
    std::vector<Footprint> footprints;
    for (std::size_t i = 0; i < kernels_.size(); ++i) {
      if (sequences_[i].empty()) continue;
      footprints.push_back(kernels_[i].footprint(frame));
      if (uses_counters_[i]) footprints.back().writes.push_back(std::as_bytes(std::span(&counters_, 1)));
    }
    return order_kernels(footprints, kReach);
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
  Frame frame_;
  Counters counters_;
  std::vector<Sequence> sequences_;  ///< By kernel, as are the next two.
  std::vector<std::size_t> first_nodes_;
  std::vector<bool> uses_counters_;
  std::vector<std::vector<int>> after_;
  std::unique_ptr<Graph> graph_;
};

}  // namespace

std::unique_ptr<runtime::Replay> make_replay(Program& program, const kir::Plan& plan,
                                             std::span<const CompiledKernel> kernels, const Frame& frame) {
  return std::make_unique<GraphReplay>(program, plan, kernels, frame);
}

}  // namespace gk::gpu
