// The interpreter: a kernel's nodes as operations on two-dimensional tiles.
#pragma once

#include <array>
#include <vector>

#include "targets/cpu/loops/index_space.h"

namespace gk::cpu {

inline constexpr int kMaxAxes = 64;

/// Which two axes a tile spans, and how far at most. Either may be kir::kNone.
struct Tiling {
  int row_axis = kir::kNone;
  int lane_axis = kir::kNone;
  Index rows = 1;
  Index lanes = 1;

  Index step(int axis) const { return axis == row_axis ? rows : axis == lane_axis ? lanes : 1; }
};

/// One step of a program. Its result is the tile in register `id`.
struct Operation {
  enum class Kind : std::uint8_t {
    constant,    ///< `bits`.
    anchor,      ///< The caller's tile.
    index,       ///< The linear offset itself.
    map,         ///< fn(args). With a `buffer`, the result is made right there.
    fold,        ///< fn over the lanes of args[0].
    fill,        ///< A new accumulator, holding `bits`.
    accumulate,  ///< args[0] = fn(args[0], args[1]).
    bind,        ///< args[0] as an index below `bits`; one that is not sets a flag in `buffer`.
    load,        ///< From the linear offset plus args[1] and args[2]; `bits` where the mask args[0] is false.
    store,       ///< Of args[0], addressed likewise. args[1] is the same in all lanes.
    merge,       ///< A store that combines by fn, which works on elements of `bits` bytes.
  };
  /// What a value changes with.
  enum Varies : std::uint8_t { kRows = 1, kLanes = 2, kSweep = 4 };

  Kind kind = Kind::constant;
  int id = 0;
  std::array<int, 3> args{kir::kNone, kir::kNone, kir::kNone};
  std::uint8_t varies = 0;
  std::uint8_t spans = 0;  ///< The sides of the tile that the work covers, and whether it is in a sweep.
  int level = 0;           ///< How many reductions must finish, one after another, before it.
  Index size = 4;          ///< Of an element, in bytes.
  TileFn fn = nullptr;
  TileFn widen = nullptr;  ///< For a merge: between the buffer's type and that of fn.
  TileFn narrow = nullptr;
  std::uint64_t bits = 0;

  kir::BufferId buffer = kir::kNone;
  Index offset = 0;
  std::vector<std::pair<int, Index>> strides;  ///< By axis, where not 0.
  Index row_stride = 0;
  Index lane_stride = 0;

  Index slot = 0;  ///< Where its result goes in the workspace.

  bool has_effect() const {
    return kind == Kind::store || kind == Kind::merge ||
           ((kind == Kind::bind || kind == Kind::map) && buffer != kir::kNone);
  }
};

/// Operations that run once for a tile, or in a sweep: once for each block of the reduce axes.
struct Phase {
  bool is_sweep = false;
  std::vector<Operation> operations;
};

/// Operations for all of a kernel's nodes and stores, each after its arguments.
std::vector<Operation> translate(const Site& site, const IndexSpace& space, const Tiling& tiling);

/// Orders the operations that matter, and gives them slots in `workspace_bytes`. If one tile covers the
/// reduce axes, later sweeps use the values of earlier ones and do not compute them again.
std::vector<Phase> schedule(std::vector<Operation> operations, const Tiling& tiling, bool single_block,
                            Index& workspace_bytes);

class Program {
 public:
  Program(const Site& site, const IndexSpace& space, const Tiling& tiling);

  /// Computes the tile at `position`, which has an entry for each axis and 0 for the reduced ones. A side
  /// along a reduce axis takes its length from the sweep.
  void run(Buffers buffers, Index* position, Index rows, Index lanes, const Tile& anchor = {}) const;

  const Tiling& tiling() const { return tiling_; }
  std::size_t operation_count() const;

 private:
  const VectorOps& vectors_;
  Tiling tiling_;
  std::vector<std::pair<int, Index>> swept_;  ///< Each reduce axis and its extent, innermost first.
  std::vector<Phase> phases_;
  std::size_t register_count_ = 0;
  Index workspace_bytes_ = 0;
};

}  // namespace gk::cpu
