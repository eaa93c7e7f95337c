// Chooses the tiles of a kernel with no anchor, and shares them among threads.
#include "targets/cpu/loops/loops.h"

#include <algorithm>
#include <limits>

#include "base/format.h"
#include "targets/cpu/loops/program.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

using kir::kNone;

/// A few tiles of this many elements fit in the nearest cache.
constexpr Index kTileElements = 2048;
/// A row up to this long is reduced in one piece, so that no pass over it repeats another's work.
constexpr Index kLongestReducedRow = 8192;
constexpr Index kTransposedLanes = 64;
/// Element operations that are worth handing to another thread: a few microseconds.
constexpr double kTaskWork = 40'000;

// Rough costs, in cycles.
constexpr double kDenseCost = 0.2;
constexpr double kStridedCost = 1.5;
constexpr double kIrregularCost = 6;
constexpr double kRowCost = 8;

class TileChooser {
 public:
  TileChooser(const Site& site, const IndexSpace& space) : kernel_(site.kernel), space_(space) {
    for (int axis = 0; axis < static_cast<int>(space.axes().size()); ++axis) {
      if (extent(axis) > 1) candidates_.push_back(axis);
    }
    for (const kir::Node& node : kernel_.nodes) {
      if (node.kind == kir::Node::Kind::load) accesses_.push_back(&space.form(node.expr));
    }
    for (const kir::Store& store : kernel_.stores) accesses_.push_back(&space.form(store.offset));
  }

  Tiling choose() const {
    if (candidates_.empty()) return {};
    Tiling tiling{.lane_axis = best([&](int axis) { return -lane_cost(axis); })};
    const int across = transposed_axis(tiling.lane_axis);
    const Index longest = across != kNone                           ? kTransposedLanes
                          : space_.axes()[tiling.lane_axis].reduced ? kLongestReducedRow
                                                                    : kTileElements;
    tiling.lanes = std::min(extent(tiling.lane_axis), longest);
    if (!space_.axes()[tiling.lane_axis].reduced) tiling.lanes = shared_lanes(tiling.lane_axis, tiling.lanes);
    const Index wanted = std::max<Index>(kTileElements / tiling.lanes, 1);
    if (wanted == 1 || candidates_.size() == 1) return tiling;
    // Beyond a quarter of a tile, being innermost counts for more than filling it.
    tiling.row_axis = across != kNone ? across : best([&](int axis) {
      return axis == tiling.lane_axis ? -1.0
                                      : static_cast<double>(std::min(extent(axis), divide_up(wanted, 4)));
    });
    // What does not change from row to row is computed once for a tile, as a rotation's sines are for all
    // heads.
    const int thriftiest =
        best([&](int axis) { return axis == tiling.lane_axis ? -1e30 : -row_cost(axis, wanted); });
    if (across == kNone && row_cost(thriftiest, wanted) < 0.7 * row_cost(tiling.row_axis, wanted))
      tiling.row_axis = thriftiest;
    tiling.rows = divide_up(extent(tiling.row_axis), divide_up(extent(tiling.row_axis), wanted));
    return tiling;
  }

  /// Visits the points in the order of the axes, so that the last of several colliding stores wins.
  Tiling choose_in_order() const {
    if (candidates_.empty()) return {};
    Tiling tiling{.lane_axis = candidates_.back()};
    tiling.lanes = std::min(extent(tiling.lane_axis), kTileElements);
    if (candidates_.size() > 1) {
      tiling.row_axis = candidates_[candidates_.size() - 2];
      tiling.rows = std::min(extent(tiling.row_axis), kTileElements / tiling.lanes);
    }
    return tiling;
  }

 private:
  Index extent(int axis) const { return space_.axes()[axis].extent; }

  /// Of equals, the innermost.
  template <class Score>
  int best(const Score& score) const {
    int winner = kNone;
    double highest = -std::numeric_limits<double>::infinity();
    for (const int axis : candidates_) {
      if (const double value = score(axis); value >= highest) {
        highest = value;
        winner = axis;
      }
    }
    return winner;
  }

  /// Fewer lanes, if a long reduction would otherwise leave threads without a tile.
  Index shared_lanes(int lane_axis, Index lanes) const {
    Index others = 1;
    Index reduced = 1;
    for (const int axis : candidates_) {
      if (axis != lane_axis) (space_.axes()[axis].reduced ? reduced : others) *= extent(axis);
    }
    if (reduced < 64) return lanes;
    return std::min(lanes, round_up(divide_up(extent(lane_axis), divide_up(thread_count(), others)), 32));
  }

  /// How often an access happens for each point of all axes.
  double frequency(const IndexForm& form) const {
    const AxisSet used = space_.axes_of(form);
    double result = 1;
    for (const int axis : candidates_) {
      if (space_.axes()[axis].reduced && (used >> axis & 1) == 0) result /= static_cast<double>(extent(axis));
    }
    return result;
  }

  double lane_cost(int axis) const {
    const auto operations = static_cast<double>(kernel_.nodes.size() + kernel_.stores.size());
    double cost = operations * kRowCost / static_cast<double>(std::min(extent(axis), kTileElements));
    for (const IndexForm* form : accesses_) {
      const Index stride = form->strides[axis];
      const bool irregular = (space_.irregular_axes(*form) >> axis & 1) != 0;
      cost += frequency(*form) * (irregular                    ? kIrregularCost
                                  : stride == 0 || stride == 1 ? kDenseCost
                                                               : kStridedCost);
    }
    return cost;
  }

  /// The arithmetic for one element, in simple vector operations, if the rows run along `axis`.
  double row_cost(int axis, Index most_rows) const {
    const auto rows = static_cast<double>(std::min(extent(axis), most_rows));
    double cost = 0;
    for (kir::NodeId id = 0; id < std::ssize(kernel_.nodes); ++id) {
      const kir::Node& node = kernel_.nodes[id];
      const bool transcendental =
          node.kind == kir::Node::Kind::apply &&
          (node.fn == ir::Fn::pow || (node.fn >= ir::Fn::exp && node.fn <= ir::Fn::sigmoid));
      const double each = transcendental || is_integer(node.type) ? 7 : 1;
      const bool varies = (space_.axes_of_node(id) >> axis & 1) != 0;
      // Starting an operation costs about as much as a short row of it.
      cost += (varies ? each : each / rows) + 2 / rows;
    }
    return cost;
  }

  /// The axis along which something is dense that is far apart along the lanes, if there is one.
  int transposed_axis(int lane_axis) const {
    for (const IndexForm* form : accesses_) {
      if (std::abs(form->strides[lane_axis]) < 16 || frequency(*form) < 1) continue;
      for (const int axis : candidates_) {
        if (form->strides[axis] == 1 && extent(axis) >= 4) return axis;
      }
    }
    return kNone;
  }

  const kir::Kernel& kernel_;
  const IndexSpace& space_;
  std::vector<int> candidates_;
  std::vector<const IndexForm*> accesses_;
};

class LoopsStep final : public Step {
 public:
  LoopsStep(const Site& site, const IndexSpace& space, const Tiling& tiling, bool in_order)
      : program_(site, space, tiling), axis_count_(space.axes().size()) {
    auto work = static_cast<double>(program_.operation_count());
    for (int axis = static_cast<int>(axis_count_) - 1; axis >= 0; --axis) {
      const auto [extent, reduced] = space.axes()[axis];
      work *= static_cast<double>(extent);
      if (reduced || extent == 1) continue;
      loops_.push_back({axis, extent, tiling.step(axis)});
      tiles_ *= divide_up(extent, tiling.step(axis));
    }
    const double most = static_cast<double>(std::min<Index>(tiles_, in_order ? 1 : 8 * thread_count()));
    tasks_ = static_cast<Index>(std::min(most, std::max(work / kTaskWork, 1.0)));
  }

  std::string describe() const override {
    return format("tiles {}x{}", program_.tiling().rows, program_.tiling().lanes);
  }

  void run(Buffers buffers, std::byte* /*scratch*/) const override {
    parallel(tasks_, [&](Index task) {
      for (Index tile = tiles_ * task / tasks_, end = tiles_ * (task + 1) / tasks_; tile < end; ++tile) {
        run_tile(buffers, tile);
      }
    });
  }

 private:
  struct Loop {
    int axis;
    Index extent;
    Index step;
  };

  void run_tile(Buffers buffers, Index tile) const {
    Index position[kMaxAxes];
    std::fill_n(position, axis_count_, 0);
    Index rows = 1;
    Index lanes = 1;
    for (const auto& [axis, extent, step] : loops_) {
      const Index blocks = divide_up(extent, step);
      position[axis] = tile % blocks * step;
      tile /= blocks;
      if (axis == program_.tiling().row_axis) rows = std::min(step, extent - position[axis]);
      if (axis == program_.tiling().lane_axis) lanes = std::min(step, extent - position[axis]);
    }
    program_.run(buffers, position, rows, lanes);
  }

  Program program_;
  std::size_t axis_count_;
  std::vector<Loop> loops_;  ///< Innermost first.
  Index tiles_ = 1;
  Index tasks_ = 1;
};

}  // namespace

std::unique_ptr<Step> plan_loops(const Site& site) {
  IndexSpace space(site);
  space.merge_axes();
  const auto& stores = site.kernel.stores;
  const bool may_collide = std::any_of(stores.begin(), stores.end(), [&](const kir::Store& store) {
    return store.combine || space.is_indirect(space.form(store.offset));
  });
  const TileChooser chooser(site, space);
  return std::make_unique<LoopsStep>(site, space, may_collide ? chooser.choose_in_order() : chooser.choose(),
                                     may_collide);
}

}  // namespace gk::cpu
