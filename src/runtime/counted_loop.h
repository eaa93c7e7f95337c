#pragma once

#include <vector>

#include "runtime/segment.h"

namespace gk::runtime {

/// Runs a loop of kir/counted_loops.h in *rounds* of several steps, each queued as one.
///
/// Every round has the same addresses, so one recording serves them all. The state alternates between two
/// sets of buffers, each step reads its number from a table that is uploaded before the round, and the rows
/// that a round writes are copied to the results after it.
class CountedLoop {
 public:
  /// The instruction must outlive it.
  CountedLoop(const ir::Instruction& loop, const Target& target);

  Segment& segment() { return step_; }

  /// `operands` are the loop's, after its limit and condition. Gives its tuple, and adds the symbols that it
  /// defines to `sizes`.
  std::vector<DeviceTensor> run(Device& device, std::int64_t steps, std::vector<DeviceTensor> operands,
                                Bindings& sizes, RunMode mode);

 private:
  std::vector<DeviceTensor> make_results(Device& device, std::int64_t steps, const Bindings& sizes);
  std::vector<Segment::Call> make_round(Device& device, std::int64_t steps,
                                        const std::vector<DeviceTensor>& operands, const Bindings& sizes);

  const ir::Instruction& loop_;
  const ir::Module& body_;
  std::size_t carried_;
  Segment step_;
  Recycler numbers_;
  std::vector<Recycler> work_;     ///< By output of the body.
  std::vector<Recycler> results_;  ///< By part of the tuple.
};

}  // namespace gk::runtime
