#include "targets/gpu/recording.h"

#include <algorithm>
#include <utility>

namespace gk::gpu {
namespace {

class SequenceRecorder final : public Recorder {
 public:
  SequenceRecorder(Program& program, const Surroundings& surroundings)
      : program_(program), surroundings_(surroundings) {}

  const runtime::Frame& frame() const override { return surroundings_.frame; }
  std::byte* scratch() const override { return surroundings_.scratch; }
  std::uint32_t* counters(std::size_t count) override { return surroundings_.counters.take(count); }
  std::span<const std::byte> next_weights() const override { return surroundings_.next_weights; }
  device::TensorMap encode(const TensorMapLayout& layout) override {
    return program_.platform.driver().encode(layout);
  }

  void launch(Launch launch) override {
    if (launch.grid.count() == 0) return;
    launch.starts_early = launch.starts_early && program_.platform.architecture().has_dependent_launch;
    // The driver reads all of Params, with the padding at its end.
    constexpr std::size_t kLargestAlignment = 128;
    launch.parameters.resize((launch.parameters.size() / kLargestAlignment + 1) * kLargestAlignment);
    sequence_.push_back({program_.kernels.function(launch.function, launch.wide), std::move(launch)});
  }

  void call_library(std::function<void(void*)> call) override {
    sequence_.push_back({.call = std::move(call)});
  }

  Sequence take() { return std::move(sequence_); }

 private:
  Program& program_;
  const Surroundings& surroundings_;
  Sequence sequence_;
};

}  // namespace

std::uint32_t* Counters::take(std::size_t count) {
  constexpr std::size_t kLeastBlock = 16384;
  for (; block_ < blocks_.size() && used_ + count > blocks_[block_].second; ++block_) used_ = 0;
  if (block_ == blocks_.size()) {
    const std::size_t size = std::max(count, kLeastBlock);
    blocks_.emplace_back(program_.target->device().allocate(size * sizeof(std::uint32_t)), size);
    program_.platform.driver().clear(blocks_.back().first.get(), size * sizeof(std::uint32_t));
  }
  return reinterpret_cast<std::uint32_t*>(blocks_[block_].first.get()) + std::exchange(used_, used_ + count);
}

Sequence record_step(Program& program, Choice choice, const Surroundings& surroundings) {
  surroundings.counters.rewind();
  SequenceRecorder recorder(program, surroundings);
  choice.step->record(recorder, choice.number);
  return recorder.take();
}

std::vector<GraphNode> link(std::vector<Sequence> sequences, const std::vector<std::vector<int>>& after) {
  std::vector<GraphNode> nodes;
  std::vector<int> last_nodes;
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    std::vector<int> previous;
    for (const int earlier : after[i]) previous.push_back(last_nodes[earlier]);
    for (GraphNode& node : sequences[i]) {
      node.after = std::exchange(previous, {static_cast<int>(nodes.size())});
      nodes.push_back(std::move(node));
    }
    last_nodes.push_back(static_cast<int>(nodes.size()) - 1);
  }
  return nodes;
}

}  // namespace gk::gpu
