// Chooses how the kernel of wgmma.cuh runs, from a model of its time.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "targets/gpu/architecture.h"
#include "targets/gpu/matmul/wgmma_params.cuh"

namespace gk::gpu::matmul {

/// The sums of one consumer warpgroup. It is the only choice that needs a compile.
struct TileShape {
  int rows = 64;
  int columns = 64;

  int sums_per_thread() const { return rows * columns / 128; }
  bool is_large() const { return sums_per_thread() >= device::kLargeTileSums; }
  int producer_threads() const { return is_large() ? 128 : 64; }
  /// Whether two blocks of two consumers each have room for their registers on one multiprocessor.
  bool is_small() const { return sums_per_thread() <= 32; }
  bool operator==(const TileShape&) const = default;
};

std::span<const TileShape> tile_shapes();

/// The sizes that matter to speed.
struct Workload {
  std::int64_t batches = 1;
  std::int64_t m = 1;
  std::int64_t n = 1;
  std::int64_t blocks = 1;  ///< Of the summed axis.
  std::int64_t bytes = 0;   ///< The least memory traffic.
  int parts = 1;
  int row_bytes = device::kBlockRowBytes;  ///< Of a block.
  std::int64_t stashed_bytes = 0;          ///< That a warp keeps in shared memory for each column.
  std::int64_t crew_bytes = 0;             ///< If not 0, blocks compute A into this much shared memory.
  bool may_pair = true;
  bool may_split = true;
  bool loads_residual = false;
  bool has_costly_function = false;

  bool streams_weights() const { return m <= 16; }
};

enum class Consumers : std::uint8_t {
  one,
  stacked,      ///< Two share a tile of twice the rows, and with it their copies of B.
  alternating,  ///< Two take turns, so that one's epilogue is hidden behind the other's main loop.
};

struct Schedule {
  TileShape shape;
  Consumers consumers = Consumers::one;
  bool paired = false;
  int splits = 1;

  // The rest follows from those four and the workload.
  int loaded_rows = 0;
  int stages = 0;
  bool b_stays = false;
  std::int64_t down = 0;
  std::int64_t across = 0;  ///< In tiles, or pairs of them.
  std::int64_t clusters = 0;
  std::int64_t shared_bytes = 0;
  std::int64_t stash_offset = 0;
  double microseconds = 0;

  int consumer_count() const { return consumers == Consumers::one ? 1 : 2; }
  int tile_rows() const { return consumers == Consumers::stacked ? 2 * shape.rows : shape.rows; }
  int cluster_size() const { return paired ? 2 : splits; }
};

/// Every way to run with one of `shapes`, the fastest first. There is at least one for each shape.
std::vector<Schedule> rank_schedules(const Workload& work, std::span<const TileShape> shapes,
                                     const Architecture& architecture);

std::string to_string(const Schedule& schedule);  ///< As "wgmma 128x160 split 2".

}  // namespace gk::gpu::matmul
