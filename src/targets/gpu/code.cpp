#include "targets/gpu/code.h"

#include <algorithm>

#include "targets/gpu/contest.h"
#include "targets/gpu/ordering.h"

namespace gk::gpu {
namespace {

using runtime::Frame;

/// How far apart two kernels may be in the plan and still run side by side.
constexpr int kReach = 1;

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

class GpuCode final : public runtime::Code {
 public:
  GpuCode(std::shared_ptr<Program> program, const kir::Plan& plan, runtime::CompileReport& report)
      : program_(std::move(program)), plan_(plan), setup_counters_(*program_) {
    PlanContext context(*program_, plan, report);
    for (const kir::Kernel& kernel : plan.kernels) {
      kernels_.push_back({Contest(*program_, context, kernel, kernels_.size() < plan.setup_count),
                          kir::reads(kernel), kir::writes(kernel)});
    }
    find_next_weights();
  }

  void run_setup(std::size_t kernel, const Frame& frame) override {
    const Contest& contest = kernels_[kernel].contest;
    if (contest.is_empty(frame.sizes)) return;
    const std::size_t bytes = contest.scratch_bytes(frame.sizes);
    const runtime::Memory scratch = bytes > 0 ? program_->target->device().allocate(bytes) : nullptr;
    setup_counters_.rewind();
    for (const GraphNode& node :
         record_step(*program_, contest.winner(frame.sizes), {frame, scratch.get(), setup_counters_})) {
      program_->platform.driver().launch(node);
    }
  }

  std::size_t scratch_bytes(std::size_t kernel, const Bindings& sizes) override {
    const Contest& contest = kernels_[kernel].contest;
    return contest.is_empty(sizes) ? 0 : contest.scratch_bytes(sizes);
  }

  std::unique_ptr<runtime::Replay> record(const Frame& frame) override;

  std::string describe(std::size_t kernel, const Bindings& sizes) override {
    const Contest& contest = kernels_[kernel].contest;
    if (contest.is_empty(sizes)) return "empty";
    const Choice choice = contest.winner(sizes);
    return choice.step->describe(sizes, choice.number);
  }

  /// One sequence for each kernel of a run.
  std::vector<Sequence> record_sequences(const Frame& frame, Counters& counters) const {
    counters.rewind();
    std::vector<Sequence> sequences;
    for (std::size_t i = plan_.setup_count; i < kernels_.size(); ++i) {
      const Compiled& kernel = kernels_[i];
      Sequence& sequence = sequences.emplace_back();
      if (kernel.contest.is_empty(frame.sizes)) continue;
      const Surroundings surroundings{frame, scratch_of(i, frame), counters,
                                      kernel.next_weights == kir::kNone
                                          ? std::span<const std::byte>()
                                          : range_of(kernel.next_weights, frame)};
      sequence = record_step(*program_, kernel.contest.winner(frame.sizes), surroundings);
    }
    return sequences;
  }

  std::vector<GraphNode> record_nodes(const Frame& frame, Counters& counters) {
    tune(frame, counters);
    std::vector<Sequence> sequences;
    std::vector<Footprint> footprints;
    std::size_t kernel = plan_.setup_count;
    for (Sequence& sequence : record_sequences(frame, counters)) {
      if (!sequence.empty()) {
        sequences.push_back(std::move(sequence));
        footprints.push_back(footprint_of(kernel, frame));
      }
      ++kernel;
    }
    return link(std::move(sequences), order_kernels(footprints, kReach));
  }

  Program& program() const { return *program_; }

 private:
  struct Compiled {
    Contest contest;
    std::vector<kir::BufferId> reads;
    std::vector<kir::BufferId> writes;
    kir::BufferId next_weights = kir::kNone;
  };

  void find_next_weights() {
    kir::BufferId next = kir::kNone;
    for (std::size_t i = kernels_.size(); i-- > plan_.setup_count;) {
      kernels_[i].next_weights = next;
      if (std::holds_alternative<kir::Loops>(plan_.kernels[i].anchor)) continue;
      std::int64_t most = 0;
      for (const kir::BufferId id : kernels_[i].reads) {
        const kir::Buffer& buffer = plan_.buffers[id];
        if (!buffer.is_constant() || buffer.elements.value() <= most) continue;
        most = buffer.elements.value();
        next = id;
      }
    }
  }

  static std::byte* scratch_of(std::size_t kernel, const Frame& frame) {
    return kernel < frame.scratch.size() ? frame.scratch[kernel] : nullptr;
  }

  std::span<const std::byte> range_of(kir::BufferId id, const Frame& frame) const {
    const kir::Buffer& buffer = plan_.buffers[id];
    return {frame.buffers[id], static_cast<std::size_t>(frame.sizes(buffer.elements)) * size_of(buffer.type)};
  }

  Footprint footprint_of(std::size_t kernel, const Frame& frame) {
    Footprint footprint;
    for (const kir::BufferId id : kernels_[kernel].reads) {
      if (!plan_.buffers[id].is_constant()) footprint.reads.push_back(range_of(id, frame));
    }
    for (const kir::BufferId id : kernels_[kernel].writes) footprint.writes.push_back(range_of(id, frame));
    footprint.writes.emplace_back(scratch_of(kernel, frame), scratch_bytes(kernel, frame.sizes));
    return footprint;
  }

  /// Trials read whatever the temporaries hold, so their faults go to flags of their own.
  void tune(const Frame& frame, Counters& counters) const {
    if (!program_->options.exhaustive_tune) return;
    const runtime::Memory flags =
        program_->target->device().allocate(plan_.faults.size() * sizeof(std::int32_t));
    Frame trial = frame;
    for (std::size_t id = 0; id < plan_.buffers.size(); ++id) {
      if (plan_.buffers[id].role == kir::Buffer::Role::status) trial.buffers[id] = flags.get();
    }
    for (std::size_t i = plan_.setup_count; i < kernels_.size(); ++i) {
      counters.rewind();
      if (!kernels_[i].contest.is_empty(frame.sizes))
        kernels_[i].contest.tune({trial, scratch_of(i, frame), counters});
    }
  }

  std::shared_ptr<Program> program_;
  const kir::Plan& plan_;
  std::vector<Compiled> kernels_;
  Counters setup_counters_;
};

/// Whether a graph's node can be turned into the other in place.
bool is_alike(const GraphNode& a, const GraphNode& b) {
  return !a.call && a.function == b.function && a.after == b.after && a.launch.cluster == b.launch.cluster &&
         a.launch.starts_early == b.launch.starts_early;
}

class GraphReplay final : public runtime::Replay {
 public:
  GraphReplay(GpuCode& code, const Frame& frame)
      : code_(code),
        frame_(frame),
        counters_(code.program()),
        nodes_(code.record_nodes(frame, counters_)),
        graph_(nodes_.empty() ? nullptr : code.program().platform.driver().make_graph(nodes_)) {}

  void run() override {
    if (graph_) graph_->launch();
  }

  std::vector<double> profile() override {
    return time_sequences(code_.program(), code_.record_sequences(frame_, counters_));
  }

  bool rebind(const Frame& frame) override {
    std::vector<GraphNode> nodes = code_.record_nodes(frame, counters_);
    if (!std::equal(nodes_.begin(), nodes_.end(), nodes.begin(), nodes.end(), is_alike)) return false;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i].launch != nodes_[i].launch) graph_->update(i, nodes[i]);
    }
    nodes_ = std::move(nodes);
    frame_ = frame;
    return true;
  }

 private:
  GpuCode& code_;
  Frame frame_;
  Counters counters_;
  std::vector<GraphNode> nodes_;
  std::unique_ptr<Graph> graph_;
};

std::unique_ptr<runtime::Replay> GpuCode::record(const Frame& frame) {
  return std::make_unique<GraphReplay>(*this, frame);
}

}  // namespace

std::unique_ptr<runtime::Code> make_code(std::shared_ptr<Program> program, const kir::Plan& plan,
                                         runtime::CompileReport& report) {
  return std::make_unique<GpuCode>(std::move(program), plan, report);
}

}  // namespace gk::gpu
