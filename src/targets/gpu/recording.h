#pragma once

#include <vector>

#include "targets/gpu/program.h"

namespace gk::gpu {

/// One way to run a kernel.
struct Choice {
  const Step* step = nullptr;
  int number = 0;
};

/// The work of one kernel, each node after the one before it.
using Sequence = std::vector<GraphNode>;

/// Zeroed counters. Kernels leave them at 0, so after `rewind` the same ones serve the next kernel.
class Counters {
 public:
  explicit Counters(Program& program) : program_(program) {}
  std::uint32_t* take(std::size_t count);
  void rewind() { block_ = used_ = 0; }
  bool in_use() const { return used_ > 0; }

 private:
  Program& program_;
  std::vector<std::pair<runtime::Memory, std::size_t>> blocks_;  ///< With their counts.
  std::size_t block_ = 0;
  std::size_t used_ = 0;
};

/// Where a Step finds what is not in its own buffers.
struct Surroundings {
  const runtime::Frame& frame;
  std::byte* scratch = nullptr;
  Counters& counters;
  std::span<const std::byte> next_weights;
};

Sequence record_step(Program& program, Choice choice, const Surroundings& surroundings);

/// The nodes of all sequences, where the first of sequence i depends on the last of those in after[i]. No
/// sequence is empty.
std::vector<GraphNode> link(std::vector<Sequence> sequences, const std::vector<std::vector<int>>& after);

/// The device time of each sequence in milliseconds, when they run one after another as they do in a graph.
std::vector<double> time_sequences(Program& program, const std::vector<Sequence>& sequences);

}  // namespace gk::gpu
