// How the points of a loop kernel are dealt out to threads.
#pragma once

#include <cstdint>
#include <vector>

#include "targets/gpu/codegen/lanes.h"

namespace gk::gpu::loops {

/// An *item* is a point of the axes, or several in lanes. A *team* of threads shares each item's reductions,
/// taking turns over the *chunks* of the reduce axes.
struct Schedule {
  enum class Team : std::uint8_t {
    single,  ///< One thread: for no reduction, or a small window.
    row,     ///< Neighbouring threads, whose lanes lie along a reduce axis.
    column,  ///< Threads of different warps, so that neighbours read neighbouring items.
  };
  Team team = Team::single;
  Lanes lanes;
  /// Whether a thread's lanes are items a block apart, which keeps unaligned accesses coalesced.
  bool interleaved = false;
  Expr lane_extent;  ///< Otherwise, of the axis that they lie along.

  std::vector<kir::Axis> item_axes;  ///< Outermost first. Neighbouring threads differ in the last.
  std::vector<kir::Axis> chunk_axes;
  /// If not 0, the last item axis is the low part of the lanes' group, and this is the high part.
  Expr group_high;

  /// If not 0, a team has this many threads, each of which holds its chunks of the row in registers.
  int holding_team = 0;
  int held_chunks = 0;

  /// If vectors are missing for want of alignment: the symbols that may be to blame, each with a multiple of
  /// the vector's width that it equals at round sizes.
  Substitution rounding;

  Expr items() const;
  Expr chunks() const;
  /// Whether reductions may be split over blocks, with one launch for each.
  bool can_split() const { return team != Team::single && holding_team == 0; }
};

inline constexpr int kMaxThreads = 512;

Schedule choose_schedule(const kir::Plan& plan, const kir::Kernel& kernel);

}  // namespace gk::gpu::loops
