// Times kernels by the device's own clock. time_sequences, of recording.h, is built on this too.
#pragma once

#include <memory>
#include <vector>

#include "targets/gpu/recording.h"

namespace gk::gpu {

/// Stretches of work, one after another, with a stamp of the clock before the first and after each.
class StampedGraph {
 public:
  StampedGraph(Program& program, const std::vector<Sequence>& stretches);
  void launch() { graph_->launch(); }
  /// Waits, and gives the stamps of the last launch, in milliseconds from its first.
  std::vector<double> read();

 private:
  runtime::Device& device_;
  double tick_milliseconds_;
  std::size_t stamps_;
  runtime::Memory memory_;
  std::unique_ptr<Graph> graph_;
};

/// When each sequence runs. The stamps take time of their own, which is left as a gap after each sequence.
class Timeline {
 public:
  /// The sequences must outlive it, unchanged.
  Timeline(Program& program, const std::vector<Sequence>& sequences);
  /// Runs them. The last ends when the host learns that it has.
  std::vector<runtime::Interval> run();

 private:
  const std::vector<Sequence>& sequences_;
  double stamp_cost_;
  StampedGraph graph_;
};

}  // namespace gk::gpu
