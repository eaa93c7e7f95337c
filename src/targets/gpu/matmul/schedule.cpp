#include "targets/gpu/matmul/schedule.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/format.h"
#include "targets/gpu/launch.h"
#include "targets/gpu/matmul/wgmma_params.cuh"

namespace gk::gpu::matmul {
namespace {

constexpr std::array<TileShape, 9> kShapes = {
    {{64, 64}, {64, 96}, {64, 128}, {64, 160}, {64, 192}, {128, 64}, {128, 96}, {128, 128}, {128, 192}}};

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
constexpr double kLaunch = 1.32;
constexpr double kBlockProduct = 0.288;
constexpr double kBlockCopy = 0.12;
constexpr double kCacheLatency = 0.31;
constexpr double kMemoryLatency = 0.77;
constexpr double kBytesPerMicrosecond = 5.5e6;  ///< Some of them come from the cache.
// With the whole chip busy, the cache and the power limit set the pace. A narrow tile reads A more often.
constexpr double kBlockProductAtFullLoad = 0.049;
constexpr double kBlockCopyAtFullLoad = 0.333;
constexpr double kBlockReadAtFullLoad = 0.078;
constexpr double kEpilogue = 1.7;
constexpr double kCostlyFunction = 1.23;
constexpr double kCrampedFunction = 5;  ///< With no registers to work on several elements at once.
constexpr double kLateResidual = 3.2;   ///< If the sums leave no registers to load it into early.
constexpr double kPairing = 0.29;
constexpr double kSplitLatency = 0.14;
constexpr double kSplitTile = 1.9;
constexpr double kCrowdedSplit = 0.47;
constexpr double kStreamedBytesPerBlock = 1.5e5;  ///< In a microsecond, while the others have finished.

/// About the largest, and more where several are close, as limits do not overlap perfectly.
double soft_max(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

/// For the partial sums that a block receives.
std::int64_t inbox_bytes(const Schedule& s, const Workload& work) {
  const int parcel_sums = 32 * device::kRunColumns * work.parts;
  const std::int64_t parcels = s.tile_rows() * s.shape.columns / parcel_sums;
  return divide_up(parcels, s.splits) * (s.splits - 1) * parcel_sums * std::int64_t{sizeof(float)};
}

/// A block that leaves room for another lets the next kernel set itself up and fetch its weights meanwhile.
/// But two of its own kind may then crowd onto the first multiprocessor that comes free, while others idle,
/// so this is for short work only.
bool may_leave_room(const Schedule& s, const Workload& work, std::int64_t tiles, std::int64_t units) {
  constexpr std::int64_t kShortWorkBytes = 256 << 10;
  const bool fits =
      s.consumers == Consumers::one ? !s.shape.is_large() : s.shape.is_small() && tiles <= 2 * units;
  const std::int64_t copied =
      divide_up(work.blocks, s.splits) * (s.tile_rows() + s.shape.columns) * work.row_bytes;
  return fits && (copied <= kShortWorkBytes || tiles > units || work.streams_weights());
}

/// False if it cannot run, or is plainly useless.
bool is_worth_trying(const Schedule& s, const Workload& work, std::int64_t tiles, std::int64_t units) {
  if (s.consumers != Consumers::one && work.streams_weights()) return false;
  if (s.consumers == Consumers::alternating && (tiles <= units || s.splits > 1)) return false;
  if (s.consumers == Consumers::stacked && work.m <= s.shape.rows) return false;
  if (s.paired)
    return work.may_pair && s.consumers != Consumers::one && work.m > 64 && 3 * tiles >= 2 * units;
  const std::int64_t most_split_tiles = work.streams_weights() ? 2 * units : units + units / 2;
  return s.splits == 1 ||
         (work.may_split && !s.shape.is_large() && s.splits <= work.blocks && tiles <= most_split_tiles);
}

/// For tiles that all have the same B: keeps it in shared memory, if that leaves A enough stages. A small B
/// lies in few slices of the cache, for which all blocks would else queue at every tile.
void keep_b(Schedule& s, const Workload& work, std::int64_t budget, std::int64_t fixed) {
  constexpr int kEnoughStages = 4;
  const std::int64_t a_bytes = std::int64_t{s.loaded_rows} * work.row_bytes;
  const std::int64_t kept = fixed + work.blocks * s.shape.columns * work.row_bytes;
  const std::int64_t stages = a_bytes == 0 ? 0 : std::min<std::int64_t>((budget - kept) / a_bytes, s.stages);
  if (stages < std::min(s.stages, kEnoughStages)) return;
  s.b_stays = true;
  s.stages = static_cast<int>(stages);
  s.shared_bytes = kept + stages * a_bytes;
}

/// Fills in the rest of a schedule, or returns false.
bool lay_out(Schedule& s, const Workload& work, const Architecture& architecture) {
  const std::int64_t units = architecture.multiprocessors;
  s.down = divide_up(work.m, s.tile_rows());
  s.across = divide_up(work.n, s.shape.columns / work.parts * (s.paired ? 2 : 1));
  const std::int64_t items = work.batches * s.down * s.across;
  const std::int64_t tiles = items * s.cluster_size();
  if (!is_worth_trying(s, work, tiles, units)) return false;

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
  if (work.crew_bytes > 0) s.loaded_rows = 0;
  const std::int64_t overrun = std::int64_t{s.tile_rows() - s.loaded_rows - s.shape.columns} * work.row_bytes;
  const std::int64_t stash = work.stashed_bytes * 4 * s.consumer_count() * s.shape.columns / work.parts;
  const std::int64_t fixed =
      device::kBarrierBytes + std::max(inbox_bytes(s, work), overrun) + stash + work.crew_bytes;
  const std::int64_t stage = std::int64_t{s.loaded_rows + s.shape.columns} * work.row_bytes;
  const std::int64_t needed =
      std::max<std::int64_t>(2, divide_up(work.blocks, s.splits) * divide_up(items, s.clusters));
  s.stages = static_cast<int>(std::min<std::int64_t>({device::kMaxStages, (budget - fixed) / stage, needed}));
  s.shared_bytes = fixed + s.stages * stage;
  if (work.batches * s.across == 1 && items > s.clusters) keep_b(s, work, budget, fixed);
  s.stash_offset = s.shared_bytes - work.crew_bytes - stash;
  return s.stages >= 2;
}

double tile_count(const Schedule& s, const Workload& work) {
  return static_cast<double>(work.batches * s.down * s.across * s.cluster_size());
}

double area(const Schedule& s) { return s.tile_rows() * s.shape.columns / (128.0 * 128); }

double epilogue_time(const Schedule& s, const Workload& work) {
  const double size = s.shape.sums_per_thread() / 128.0;
  const double function = size > 1 && work.stashed_bytes > 0 ? kCrampedFunction : kCostlyFunction;
  const double arithmetic = kEpilogue + (work.has_costly_function ? function / work.parts : 0);
  return size * arithmetic / s.splits + (work.loads_residual && size > 1 ? kLateResidual : 0);
}

/// Memory is the limit whatever the schedule, until too few blocks are left to keep it busy.
double streaming_time(const Schedule& s, const Workload& work, double usable_units) {
  const double rounds = std::ceil(tile_count(s, work) / (usable_units * (s.shape.is_large() ? 1 : 2)));
  const auto tile_bytes =
      static_cast<double>(divide_up(work.blocks, s.splits) * s.shape.columns * work.row_bytes);
  return static_cast<double>(work.bytes) / kBytesPerMicrosecond +
         rounds * tile_bytes / kStreamedBytesPerBlock;
}

double computing_time(const Schedule& s, const Workload& work, double units, double usable_units) {
  const double tiles = tile_count(s, work);
  const double rounds = std::ceil(tiles / usable_units);
  const double blocks =
      static_cast<double>(divide_up(work.blocks, s.splits) * work.row_bytes) / device::kBlockRowBytes;
  const double copied = (s.loaded_rows + s.shape.columns) / 256.0;

  const double starved = s.stages >= blocks * rounds ? 0 : kCacheLatency / (s.stages - 1);
  const double main_loop = blocks * soft_max({kBlockProduct * area(s), kBlockCopy * copied, starved});
  const double epilogue = epilogue_time(s, work);
  const double busiest_unit =
      s.consumers == Consumers::alternating
          ? std::max(rounds * main_loop + epilogue, std::ceil(rounds / 2) * (main_loop + epilogue))
          : rounds * (main_loop + epilogue);

  const double fetched = copied - (s.paired ? s.loaded_rows / 512.0 : 0);
  const double full_load = tiles * blocks / units *
                           (kBlockProductAtFullLoad * area(s) + kBlockCopyAtFullLoad * fetched +
                            kBlockReadAtFullLoad * s.tile_rows() / 128);

  const double weights_in_flight =
      std::max(1.0, static_cast<double>(s.clusters * s.cluster_size()) / s.down) * s.stages * s.shape.columns;
  const double waiting =
      kMemoryLatency * static_cast<double>(work.n * work.parts * work.blocks) / weights_in_flight;
  const double crowding = s.splits > 1 && tiles > units && work.m > 64 ? kCrowdedSplit : 0;
  return crowding +
         soft_max({busiest_unit, full_load, waiting, static_cast<double>(work.bytes) / kBytesPerMicrosecond});
}

double estimate(const Schedule& s, const Workload& work, double units, double usable_units) {
  return kLaunch + (s.paired ? kPairing : 0) + (s.splits > 1 ? kSplitLatency + kSplitTile * area(s) : 0) +
         (work.streams_weights() ? streaming_time(s, work, usable_units)
                                 : computing_time(s, work, units, usable_units));
}

}  // namespace

std::span<const TileShape> tile_shapes() { return kShapes; }

std::vector<Schedule> rank_schedules(const Workload& work, std::span<const TileShape> shapes,
                                     const Architecture& architecture) {
  const double units = architecture.multiprocessors;
  std::vector<Schedule> schedules;
  for (const TileShape shape : shapes) {
    for (const Consumers consumers : {Consumers::one, Consumers::stacked, Consumers::alternating}) {
      for (const ClusterKind& cluster : kClusters) {
        Schedule schedule{shape, consumers, cluster.paired, cluster.splits};
        if (!lay_out(schedule, work, architecture)) continue;
        schedule.microseconds = estimate(schedule, work, units, std::floor(units * cluster.usable));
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
