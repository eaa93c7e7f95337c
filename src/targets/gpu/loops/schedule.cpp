#include "targets/gpu/loops/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <optional>

#include "kir/loops.h"

namespace gk::gpu::loops {
namespace {

using Axes = std::vector<kir::Axis>;

constexpr int kMaxWidth = 8;
constexpr int kVectorBytes = 16;
constexpr int kSectorBytes = 32;
// Far from the numbers of any kernel's own variables and of its lanes'.
constexpr int kGroupPartNumber = 1 << 25;

struct Access {
  Expr offset;
  int element_bytes = 1;
  bool is_store = false;
  double bytes = 0;  ///< Distinct ones, at typical sizes.
};

Expr points_of(const Axes& axes) {
  Expr points = 1;
  for (const kir::Axis& axis : axes) points = points * axis.extent;
  return points;
}

/// Looks at a kernel's accesses at typical sizes. What it finds guides speed only.
class Survey {
 public:
  Survey(const kir::Plan& plan, const kir::Kernel& kernel) {
    for (const kir::Store& store : kernel.stores) add(kernel, plan.buffers[store.buffer], store.offset, true);
    const Substitution positions = kir::guess_positions(kernel);
    for (const kir::Node& node : kernel.nodes) {
      if (node.kind != kir::Node::Kind::load) continue;
      add(kernel, plan.buffers[node.buffer], positions.empty() ? node.expr : substitute(node.expr, positions),
          false);
    }
    std::stable_sort(accesses_.begin(), accesses_.end(),
                     [](const Access& a, const Access& b) { return a.bytes > b.bytes; });
  }

  /// Heaviest first.
  const std::vector<Access>& accesses() const { return accesses_; }

  /// How far the access moves for each step along the axis, on average over the first few.
  double stride(const Access& access, const kir::Axis& axis) const {
    if (axis.variable.is_constant()) return 0;
    const double steps = std::clamp(typical(axis.extent) - 1, 1.0, 4.0);
    return std::abs(evaluate(access.offset, axis.variable, steps) - typical(access.offset)) / steps;
  }

  /// The axis along which the access stays closest without standing still, if it stays within a few elements.
  std::optional<std::size_t> dense_axis(const Access& access, const Axes& axes) const {
    std::optional<std::size_t> best;
    double least = 2;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const double step = stride(access, axes[i]);
      if (step > 0 && step <= least) {
        best = i;
        least = step;
      }
    }
    return best;
  }

  /// The most lanes worth having: a whole vector of the narrowest large access, and two of the widest.
  int widest() const {
    int narrowest = kVectorBytes;
    int largest = 1;
    for (const Access& access : accesses_) {
      if (access.bytes * 16 < accesses_.front().bytes) break;
      narrowest = std::min(narrowest, access.element_bytes);
      largest = std::max(largest, access.element_bytes);
    }
    return std::min({kMaxWidth, kVectorBytes / narrowest, 2 * kVectorBytes / largest});
  }

  static double typical(Expr expr) { return evaluate(expr, 0, 0); }

 private:
  /// With one index at `value`, the others at 0, and symbols with no useful hint fairly large.
  static double evaluate(Expr expr, Expr index, double value) {
    constexpr std::int64_t kUnhintedSize = 256;
    switch (expr.kind()) {
      case Expr::Kind::constant: return static_cast<double>(expr.value());
      case Expr::Kind::index: return expr == index ? value : 0;
      case Expr::Kind::symbol:
        return static_cast<double>(expr.hint() > 1 ? expr.hint()
                                                   : std::min(kUnhintedSize, expr.range().high));
      default: break;
    }
    double result = evaluate(expr.operands()[0], index, value);
    for (const Expr operand : expr.operands().subspan(1)) {
      const double next = evaluate(operand, index, value);
      switch (expr.kind()) {
        case Expr::Kind::sum: result += next; break;
        case Expr::Kind::product: result *= next; break;
        case Expr::Kind::div: result = next == 0 ? 0 : std::floor(result / next); break;
        case Expr::Kind::min: result = std::min(result, next); break;
        default: result = std::max(result, next);
      }
    }
    return result;
  }

  void add(const kir::Kernel& kernel, const kir::Buffer& buffer, Expr offset, bool is_store) {
    double elements = 1;
    for (const Axes* axes : {&kernel.axes, &kernel.reduce_axes}) {
      for (const kir::Axis& axis : *axes) {
        if (!axis.variable.is_constant() && offset.contains(axis.variable)) elements *= typical(axis.extent);
      }
    }
    const auto element_bytes = static_cast<int>(size_of(buffer.type));
    accesses_.push_back(
        {offset, element_bytes, is_store, std::min(elements, typical(buffer.elements)) * element_bytes});
  }

  std::vector<Access> accesses_;
};

/// The most lanes along the axis, up to `width`, that make the access an aligned vector.
int vector_width(const Access& access, const kir::Axis& axis, int width) {
  for (; width > 1; width /= 2) {
    if (axis.extent.is_constant() && axis.extent.value() <= width / 2) continue;
    const Lanes lanes = Lanes::along(axis, width);
    const auto start = lanes.start_of_run(lanes.apply(access.offset));
    if (start && lanes.alignment_of(*start) == width) break;
  }
  return width;
}

/// Lanes for a short axis, or for one whose accesses are not aligned: neighbours in one thread share sectors.
int scalar_width(const kir::Axis& axis, int width) {
  const auto extent = axis.extent.constant();
  return extent ? static_cast<int>(std::min<std::uint64_t>(width, std::bit_ceil<std::uint64_t>(*extent)))
                : width;
}

/// Puts the lanes along one of `axes`, and makes their groups the last of them.
void place_lanes(Schedule& schedule, Axes& axes, std::size_t position, int width) {
  schedule.lanes = Lanes::along(axes[position], width);
  schedule.lane_extent = axes[position].extent;
  axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(position));
  axes.push_back(schedule.lanes.group);
}

/// A transposition, tiled in registers: with a few groups of lanes side by side and the rest of a warp along
/// `across`, both sides use whole sectors.
void tile_across(Schedule& schedule, const kir::Axis& across) {
  Axes& axes = schedule.item_axes;
  std::erase_if(axes, [&](const kir::Axis& axis) { return axis.variable == across.variable; });
  const Expr groups = axes.back().extent;
  const std::int64_t side_by_side = std::gcd(groups.known_divisor(), std::int64_t{4});
  if (groups == side_by_side) {
    axes.insert(axes.end() - 1, across);
    return;
  }
  if (side_by_side > 1) {
    const Expr high = floor_div(groups, side_by_side);
    schedule.group_high = Expr::index(kGroupPartNumber, high);
    axes.back() = {schedule.group_high, high};
  }
  axes.push_back(across);
  if (side_by_side > 1) axes.push_back({Expr::index(kGroupPartNumber + 1, side_by_side), side_by_side});
}

void suggest_rounding(Schedule& schedule, const kir::Axis& axis, int width) {
  std::vector<Expr> symbols;
  collect_variables(axis.extent, symbols);
  for (const Expr symbol : symbols) schedule.rounding.emplace_back(symbol, floor_div(symbol, width) * width);
}

void interleave(Schedule& schedule) {
  schedule.interleaved = true;
  schedule.lanes.width = 4;
  schedule.lanes.ragged = true;
  for (const kir::Axis& axis : schedule.item_axes) {
    if (!axis.variable.is_constant()) schedule.lanes.varying.push_back(axis.variable);
  }
}

void schedule_single(Schedule& schedule, const Survey& survey) {
  Axes& axes = schedule.item_axes;
  const auto& accesses = survey.accesses();
  const auto store =
      std::find_if(accesses.begin(), accesses.end(), [](const Access& a) { return a.is_store; });
  if (store == accesses.end()) return;
  const std::size_t store_axis = survey.dense_axis(*store, axes).value_or(axes.size() - 1);
  const kir::Axis written = axes[store_axis];

  // The heaviest load that would waste most of each sector if threads followed the store.
  std::optional<std::size_t> load_axis;
  for (const Access& access : accesses) {
    if (load_axis || access.bytes * 8 < store->bytes) break;
    if (survey.stride(access, written) * access.element_bytes >= kSectorBytes)
      load_axis = survey.dense_axis(access, axes);
  }
  const kir::Axis read = axes[load_axis.value_or(store_axis)];

  const int width = vector_width(*store, written, survey.widest());
  const bool is_short = written.extent.is_constant() && written.extent.value() <= kMaxWidth;
  if (width > 1 || (load_axis && is_short)) {
    place_lanes(schedule, axes, store_axis, width > 1 ? width : scalar_width(written, kMaxWidth));
    if (load_axis) tile_across(schedule, read);
  } else if (load_axis) {
    place_lanes(schedule, axes, *load_axis, scalar_width(read, survey.widest()));
    tile_across(schedule, written);
  } else {
    interleave(schedule);
    suggest_rounding(schedule, written, survey.widest());
  }
}

/// Keeps a row of known length in registers, if it fits, so that several passes read it once.
void hold_row(Schedule& schedule, const Survey& survey) {
  constexpr std::int64_t kChunksPerThread = 4;
  const auto chunks = schedule.chunks().constant();
  if (!chunks || *chunks == 0 || *chunks > 2 * kChunksPerThread * kMaxThreads ||
      survey.accesses().size() > 12)
    return;
  // Up to a warp, more threads cost no barrier.
  const std::int64_t wanted =
      std::max(std::min<std::int64_t>(*chunks, 32), (*chunks + kChunksPerThread - 1) / kChunksPerThread);
  schedule.holding_team =
      static_cast<int>(std::min<std::uint64_t>(std::bit_ceil<std::uint64_t>(wanted), kMaxThreads));
  schedule.held_chunks = static_cast<int>((*chunks + schedule.holding_team - 1) / schedule.holding_team);
}

/// Whether each thread should reduce alone: there is little to share, or plenty of items to go round.
bool is_window(const kir::Kernel& kernel) {
  const auto points = points_of(kernel.reduce_axes).constant();
  if (!points) return false;
  int spread_axes = 0;
  for (const kir::Axis& axis : kernel.axes) spread_axes += static_cast<int>(axis.extent != 1);
  return *points <= 9 || (*points <= 128 && kernel.reduce_axes.size() > 1 && spread_axes > 2);
}

void schedule_team(Schedule& schedule, const Survey& survey) {
  const Access none;
  const Access& heaviest = survey.accesses().empty() ? none : survey.accesses().front();
  const auto row_axis = survey.dense_axis(heaviest, schedule.chunk_axes);
  const auto column_axis = survey.dense_axis(heaviest, schedule.item_axes);
  const bool is_column =
      column_axis && (!row_axis || survey.stride(heaviest, schedule.item_axes[*column_axis]) <
                                       survey.stride(heaviest, schedule.chunk_axes[*row_axis]));
  schedule.team = is_column ? Schedule::Team::column : Schedule::Team::row;
  Axes& axes = is_column ? schedule.item_axes : schedule.chunk_axes;
  const std::size_t position = is_column ? *column_axis : row_axis.value_or(axes.size() - 1);
  const int width = vector_width(heaviest, axes[position], survey.widest());
  if (width == 1) suggest_rounding(schedule, axes[position], survey.widest());
  place_lanes(schedule, axes, position, width);
  if (!is_column) hold_row(schedule, survey);
}

}  // namespace

Expr Schedule::items() const { return points_of(item_axes); }
Expr Schedule::chunks() const { return points_of(chunk_axes); }

Schedule choose_schedule(const kir::Plan& plan, const kir::Kernel& kernel) {
  const Survey survey(plan, kernel);
  Schedule schedule;
  schedule.item_axes = kernel.axes;
  schedule.chunk_axes = kernel.reduce_axes;
  if (is_window(kernel)) {
    schedule_single(schedule, survey);
  } else {
    schedule_team(schedule, survey);
  }
  return schedule;
}

}  // namespace gk::gpu::loops
