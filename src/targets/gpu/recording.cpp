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

/// Writes the device's clock when the kernel before it ends. The kernel after it may still start early, so
/// kernels overlap as they do without it.
GraphNode stamp(Program& program, std::uint64_t* time) {
  Launch launch{.function = program.kernels.add({.name = "stamp",
                                                 .includes = {"targets/gpu/device/stamp.cuh"},
                                                 .text = "using stamp::Params;\nusing stamp::run;",
                                                 .max_threads = 1})};
  launch.starts_early = program.platform.architecture().has_dependent_launch;
  launch.append(time);
  return {program.kernels.function(launch.function, false), std::move(launch)};
}

/// The median time of each of `stretches`, stamps included, in milliseconds.
std::vector<double> time_between_stamps(Program& program, const std::vector<Sequence>& stretches) {
  constexpr int kRuns = 7;
  runtime::Device& device = program.target->device();
  std::vector<std::uint64_t> times(stretches.size() + 1);
  const std::size_t bytes = times.size() * sizeof(times[0]);
  const runtime::Memory memory = device.allocate(bytes);
  auto* next_time = reinterpret_cast<std::uint64_t*>(memory.get());
  Sequence all{stamp(program, next_time)};
  for (const Sequence& stretch : stretches) {
    all.insert(all.end(), stretch.begin(), stretch.end());
    all.push_back(stamp(program, ++next_time));
  }
  const auto graph = program.platform.driver().make_graph(link({std::move(all)}, {{}}));

  std::vector<std::vector<double>> samples(stretches.size());
  for (int run = 0; run < kRuns; ++run) {
    // The second launch is queued while the first runs, so the host never holds it up.
    graph->launch();
    graph->launch();
    device.download(reinterpret_cast<std::byte*>(times.data()), memory.get(), bytes);
    for (std::size_t i = 0; i < samples.size(); ++i)
      samples[i].push_back(1e-6 * static_cast<double>(times[i + 1] - times[i]));
  }
  std::vector<double> medians;
  for (std::vector<double>& sample : samples) {
    std::nth_element(sample.begin(), sample.begin() + kRuns / 2, sample.end());
    medians.push_back(sample[kRuns / 2]);
  }
  return medians;
}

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

std::vector<double> time_sequences(Program& program, const std::vector<Sequence>& sequences) {
  std::vector<double> times = time_between_stamps(program, sequences);
  Sequence whole;
  double stamps = 0;
  for (const Sequence& sequence : sequences) {
    whole.insert(whole.end(), sequence.begin(), sequence.end());
    stamps += sequence.empty() ? 0 : 1;
  }
  // What the stamps add shows against a run without them.
  double excess = -time_between_stamps(program, {whole})[0];
  for (std::size_t i = 0; i < times.size(); ++i) excess += sequences[i].empty() ? 0 : times[i];
  for (std::size_t i = 0; i < times.size(); ++i) {
    times[i] = sequences[i].empty() ? 0 : std::clamp(times[i] - excess / stamps, times[i] / 4, times[i]);
  }
  return times;
}

}  // namespace gk::gpu
