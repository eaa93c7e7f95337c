#include "targets/gpu/timeline.h"

#include <algorithm>

#include "runtime/tracing.h"

namespace gk::gpu {
namespace {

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
  StampedGraph graph(program, stretches);
  std::vector<std::vector<double>> samples(stretches.size());
  for (int run = 0; run < kRuns; ++run) {
    // The second launch is queued while the first runs, so the host never holds it up.
    graph.launch();
    graph.launch();
    const std::vector<double> times = graph.read();
    for (std::size_t i = 0; i < samples.size(); ++i) samples[i].push_back(times[i + 1] - times[i]);
  }
  std::vector<double> medians;
  for (std::vector<double>& sample : samples) {
    std::nth_element(sample.begin(), sample.begin() + kRuns / 2, sample.end());
    medians.push_back(sample[kRuns / 2]);
  }
  return medians;
}

/// What a stamp adds to a sequence. It shows when `times`, with stamps, are set against a run without them.
double cost_of_stamp(Program& program, const std::vector<Sequence>& sequences,
                     const std::vector<double>& times) {
  Sequence whole;
  double stamps = 0;
  double total = 0;
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    if (sequences[i].empty()) continue;
    whole.insert(whole.end(), sequences[i].begin(), sequences[i].end());
    total += times[i];
    ++stamps;
  }
  return whole.empty() ? 0 : (total - time_between_stamps(program, {whole})[0]) / stamps;
}

double without_stamp(double time, double cost) { return std::clamp(time - cost, time / 4, time); }

}  // namespace

StampedGraph::StampedGraph(Program& program, const std::vector<Sequence>& stretches)
    : device_(program.target->device()),
      tick_milliseconds_(1e-6 * program.platform.driver().tick_nanoseconds()),
      stamps_(stretches.size() + 1),
      memory_(device_.allocate(stamps_ * sizeof(std::uint64_t))) {
  auto* next_time = reinterpret_cast<std::uint64_t*>(memory_.get());
  Sequence all{stamp(program, next_time)};
  for (const Sequence& stretch : stretches) {
    all.insert(all.end(), stretch.begin(), stretch.end());
    all.push_back(stamp(program, ++next_time));
  }
  graph_ = program.platform.driver().make_graph(link({std::move(all)}, {{}}));
}

std::vector<double> StampedGraph::read() {
  std::vector<std::uint64_t> ticks(stamps_);
  device_.download(reinterpret_cast<std::byte*>(ticks.data()), memory_.get(),
                   stamps_ * sizeof(std::uint64_t));
  std::vector<double> times;
  for (const std::uint64_t time : ticks)
    times.push_back(tick_milliseconds_ * static_cast<double>(time - ticks[0]));
  return times;
}

Timeline::Timeline(Program& program, const std::vector<Sequence>& sequences)
    : sequences_(sequences),
      stamp_cost_(cost_of_stamp(program, sequences, time_between_stamps(program, sequences))),
      graph_(program, sequences) {}

std::vector<runtime::Interval> Timeline::run() {
  // The second launch is queued while the first runs, so the host never holds it up.
  graph_.launch();
  graph_.launch();
  const std::vector<double> times = graph_.read();
  const double launched = runtime::host_clock() - times.back();
  std::vector<runtime::Interval> intervals;
  for (std::size_t i = 0; i < sequences_.size(); ++i) {
    intervals.push_back({launched + times[i],
                         sequences_[i].empty() ? 0 : without_stamp(times[i + 1] - times[i], stamp_cost_)});
  }
  return intervals;
}

std::vector<double> time_sequences(Program& program, const std::vector<Sequence>& sequences) {
  std::vector<double> times = time_between_stamps(program, sequences);
  const double cost = cost_of_stamp(program, sequences, times);
  for (std::size_t i = 0; i < times.size(); ++i)
    times[i] = sequences[i].empty() ? 0 : without_stamp(times[i], cost);
  return times;
}

}  // namespace gk::gpu
