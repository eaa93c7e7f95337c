#include "targets/gpu/matmul/schedule.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "targets/gpu/launch.h"
#include "targets/gpu/matmul/wgmma_params.cuh"

namespace gk::gpu::matmul {
namespace {

constexpr std::array<TileShape, 6> kShapes = {
    {{64, 64}, {64, 128}, {64, 160}, {128, 96}, {128, 128}, {128, 192}}};

/// The system keeps this much shared memory for each block.
constexpr std::int64_t kReservedBytes = 1024;

/// A cluster has to fit in one group of multiprocessors, which leaves some unused.
struct ClusterKind {
  bool paired;
  int splits;
  double usable;
};
constexpr std::array<ClusterKind, 7> kClusters = {{{false, 1, 1},
                                                   {true, 1, 1},
                                                   {false, 2, 1},
                                                   {false, 3, 0.89},
                                                   {false, 4, 0.91},
                                                   {false, 6, 0.78},
                                                   {false, 8, 0.91}}};

// Times in microseconds on an H100, fitted to a sweep over the layers of convolutional networks and
// transformers. Those for a tile are for 128 by 128.
constexpr double kLaunch = 1.23;
constexpr double kBlockProduct = 0.275;
constexpr double kBlockCopy = 0.226;
constexpr double kCacheLatency = 0.31;
constexpr double kMemoryLatency = 0.87;
constexpr double kBytesPerMicrosecond = 3e6;
// With the whole chip busy, power sets the pace.
constexpr double kBlockProductAtFullLoad = 0.19;
constexpr double kBlockCopyAtFullLoad = 0.24;
constexpr double kEpilogue = 1.0;
constexpr double kCostlyFunction = 1.7;
constexpr double kResidual = 0.38;
constexpr double kLateResidual = 1.7;  ///< If the sums leave no registers to load it into early.
constexpr double kPairing = 0.12;
constexpr double kSplitLatency = 0.16;
constexpr double kSplitTile = 2.1;
constexpr double kCrowdedSplit = 0.49;

/// About the largest, and more where several are close, as limits do not overlap perfectly.
double soft_max(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

/// For the partial sums that a block receives.
std::int64_t inbox_bytes(const Schedule& s, int parts) {
  constexpr int kParcelSums = 256;
  const std::int64_t parcels = s.tile_rows() * s.shape.columns / (kParcelSums * parts);
  return divide_up(parcels, s.splits) * (s.splits - 1) * kParcelSums * parts * std::int64_t{sizeof(float)};
}

/// A block that leaves room for another lets the next kernel set itself up and fetch its weights meanwhile.
/// But two of its own kind may then crowd onto the first multiprocessor that comes free, while others idle,
/// so this is for short work only.
bool may_leave_room(const Schedule& s, const Workload& work, std::int64_t tiles, std::int64_t units) {
  constexpr std::int64_t kShortWorkBytes = 256 << 10;
  const bool fits = s.consumers == Consumers::one
                        ? s.shape.sums_per_thread() <= device::kMostSumsWithoutTrading
                        : s.shape.is_small() && tiles <= 2 * units;
  const std::int64_t copied =
      divide_up(work.blocks, s.splits) * (s.tile_rows() + s.shape.columns) * device::kBlockRowBytes;
  return fits && (copied <= kShortWorkBytes || tiles > units || work.streams_weights());
}

/// Fills in the rest of a schedule. Returns false if it cannot run, or is plainly useless.
bool lay_out(Schedule& s, const Workload& work, const Architecture& architecture) {
  const std::int64_t units = architecture.multiprocessors;
  s.down = divide_up(work.m, s.tile_rows());
  s.across = divide_up(work.n, s.shape.columns / work.parts * (s.paired ? 2 : 1));
  const std::int64_t items = work.batches * s.down * s.across;
  const std::int64_t tiles = items * s.cluster_size();
  if (s.consumers == Consumers::alternating && (tiles <= units || s.splits > 1)) return false;
  if (s.consumers == Consumers::stacked && work.m <= s.shape.rows) return false;
  if (s.paired && (s.consumers == Consumers::one || !work.may_pair || work.m <= 64 || 3 * tiles < 2 * units))
    return false;
  if (s.splits > 1 && (s.shape.sums_per_thread() > device::kMostSumsToSplit || s.splits > work.blocks ||
                       2 * tiles > 3 * units)) {
    return false;
  }

  const bool one = s.consumers == Consumers::one;
  const bool leaves_room = may_leave_room(s, work, tiles, units);
  const std::int64_t budget = leaves_room ? architecture.shared_bytes_per_multiprocessor / 2 - kReservedBytes
                                          : architecture.shared_bytes_per_block;
  s.clusters =
      s.splits > 1 ? items : std::min(items, units * (one && leaves_room ? 2 : 1) / s.cluster_size());

  // The rows that a short matrix lacks are read from whatever follows, and their sums dropped.
  s.loaded_rows = s.paired
                      ? s.tile_rows()
                      : static_cast<int>(std::min<std::int64_t>(s.tile_rows(), divide_up(work.m, 8) * 8));
  const std::int64_t overrun =
      std::int64_t{s.tile_rows() - s.loaded_rows - s.shape.columns} * device::kBlockRowBytes;
  const std::int64_t fixed = device::kBarrierBytes + std::max(inbox_bytes(s, work.parts), overrun);
  const std::int64_t stage = std::int64_t{s.loaded_rows + s.shape.columns} * device::kBlockRowBytes;
  const std::int64_t needed =
      std::max<std::int64_t>(2, divide_up(work.blocks, s.splits) * divide_up(items, s.clusters));
  s.stages = static_cast<int>(std::min<std::int64_t>({device::kMaxStages, (budget - fixed) / stage, needed}));
  s.shared_bytes = fixed + s.stages * stage;
  return s.stages >= 2;
}

double epilogue_time(const Schedule& s, const Workload& work) {
  const double size = s.shape.sums_per_thread() / 128.0;
  double time = kEpilogue * size;
  if (work.has_costly_function) time += kCostlyFunction * size / work.parts;
  if (work.loads_residual) time += kResidual * size + (size > 1 ? kLateResidual : 0);
  return time / s.splits;
}

double estimate(const Schedule& s, const Workload& work, double units, double usable) {
  const auto tiles = static_cast<double>(work.batches * s.down * s.across * s.cluster_size());
  const auto blocks = static_cast<double>(divide_up(work.blocks, s.splits));
  const double area = s.tile_rows() * s.shape.columns / (128.0 * 128);
  const double copied = (s.loaded_rows + s.shape.columns) / 256.0;
  // Blocks that do little but stream weights do not slow each other down.
  const bool streams = work.streams_weights() && s.shape.is_small();
  const double rounds = std::ceil(tiles / std::floor(units * usable * (streams ? 2 : 1)));

  const double starved = s.stages >= blocks * rounds ? 0 : kCacheLatency / (s.stages - 1);
  const double main_loop = blocks * soft_max({kBlockProduct * area, kBlockCopy * copied, starved});
  const double epilogue = epilogue_time(s, work);
  const double busiest_unit =
      s.consumers == Consumers::alternating
          ? std::max(rounds * main_loop + epilogue, std::ceil(rounds / 2) * (main_loop + epilogue))
          : rounds * (main_loop + epilogue);

  const double fetched = copied - (s.paired ? s.loaded_rows / 512.0 : 0);
  const double full_load =
      tiles * blocks / units * (kBlockProductAtFullLoad * area + kBlockCopyAtFullLoad * fetched);
  const double weights_in_flight =
      std::max(1.0, static_cast<double>(s.clusters * s.cluster_size()) / s.down) * s.stages * s.shape.columns;
  const double waiting =
      kMemoryLatency * static_cast<double>(work.n * work.parts * work.blocks) / weights_in_flight;

  double time = kLaunch + soft_max({busiest_unit, full_load, waiting,
                                    static_cast<double>(work.bytes) / kBytesPerMicrosecond});
  if (s.paired) time += kPairing;
  if (s.splits > 1)
    time += kSplitLatency + kSplitTile * area + (tiles > units && work.m > 64 ? kCrowdedSplit : 0);
  return time;
}

}  // namespace

int TileShape::producer_threads() const {
  return sums_per_thread() > device::kMostSumsWithoutTrading ? 128 : 64;
}

std::span<const TileShape> tile_shapes() { return kShapes; }

std::vector<Schedule> rank_schedules(const Workload& work, std::span<const TileShape> shapes,
                                     const Architecture& architecture) {
  std::vector<Schedule> schedules;
  for (const TileShape shape : shapes) {
    for (const Consumers consumers : {Consumers::one, Consumers::stacked, Consumers::alternating}) {
      for (const ClusterKind& cluster : kClusters) {
        Schedule schedule{shape, consumers, cluster.paired, cluster.splits};
        if (!lay_out(schedule, work, architecture)) continue;
        schedule.microseconds = estimate(schedule, work, architecture.multiprocessors, cluster.usable);
        schedules.push_back(schedule);
      }
    }
  }
  std::stable_sort(schedules.begin(), schedules.end(),
                   [](const Schedule& a, const Schedule& b) { return a.microseconds < b.microseconds; });
  return schedules;
}

std::string to_string(const Schedule& schedule) {
  return gk::format("wgmma {}x{}{}{}{}", schedule.tile_rows(), schedule.shape.columns,
                    schedule.consumers == Consumers::alternating ? " alternating" : "",
                    schedule.paired ? " paired" : "",
                    schedule.splits > 1 ? gk::format(" split {}", schedule.splits) : "");
}

}  // namespace gk::gpu::matmul
