// The nodes and stores of an anchored kernel, as device code for a template to call.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "targets/gpu/step.h"

namespace gk::gpu {

struct EpilogueOptions {
  std::string name = "Epilogue";
  int width = 8;  ///< Consecutive positions of the last axis in one call: 1, 2, 4, 8 or 16.
  /// Unconditional load nodes that the template reads itself, into Loaded::supplied0, supplied1, ...
  std::vector<kir::NodeId> supplied_loads;
  /// Positions in Kernel::stores that the template writes itself, from Taken::taken0, taken1, ...
  std::vector<std::size_t> taken_stores;
  bool writes_taken = false;  ///< Whether the template only looks at those, so that they are still written.
};

/// Prints this struct, in which `at` has a coordinate for each axis of the kernel. All must be in range, and
/// the last a multiple of kWidth. Lanes past the end of the last axis are neither read nor written.
///
///     struct Epilogue {
///       static constexpr int kWidth, kRank, kParts, kSupplied, kTaken;
///       struct Args;     // A member of Params, filled by append_arguments.
///       struct Columns;  // Constants that vary only along the last axis, such as a bias.
///       struct Loaded;   // Other loads, such as a residual, and Vec<stored type, kWidth> supplied0, ...
///       struct Taken;    // Vec<stored type, kWidth> taken0, ...
///       static Columns load_columns(const Args&, int column);  // May precede wait_for_inputs().
///       static Loaded load(const Args&, const int (&at)[kRank]);
///       static Taken apply(const Args&, const int (&at)[kRank], const Columns&, const Loaded&,
///                          const float (&anchor)[kParts][kWidth]);
///     };
///
/// Sizes and strides are arguments, so layers that differ only in those give the same text.
class Epilogue {
 public:
  Epilogue(const kir::Plan& plan, const kir::Kernel& kernel, const EpilogueOptions& options = {});

  const std::string& text() const;
  /// What Columns holds for each lane, or a little more.
  std::int64_t column_bytes() const;
  /// Appends Args, which is aligned to 8 bytes, and sets Launch::wide if need be.
  void append_arguments(Launch& launch, const runtime::Frame& frame) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace gk::gpu
