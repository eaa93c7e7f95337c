// Matrix products and convolutions on Hopper. Blocks are persistent. Two producer warps copy blocks of A and
// of B into a ring of stages, and one or two consumer warpgroups multiply them and run the epilogue.
#pragma once

#include "targets/gpu/device/eight_bit_products.cuh"
#include "targets/gpu/matmul/moments.cuh"
#include "targets/gpu/matmul/position.cuh"
#include "targets/gpu/matmul/row_crew.cuh"
#include "targets/gpu/matmul/wgmma_params.cuh"

namespace gk::gpu::device {

/// A consumer computes Rows by Columns sums, the columns being shared equally by the epilogue's parts. T is
/// the type of A, and a block of the summed axis is RowBytes long.
///
/// The epilogue takes runs of 8 neighbouring columns, but wgmma gives a thread pairs that are 8 apart. If
/// Interleaved, B's tensor map reorders its rows so that a thread's pairs form runs. Otherwise threads trade
/// their pairs.
///
/// An image has ImageAxes axes, 2 or 3. If kBatchesGroups, the inner batch axis counts a convolution's
/// groups, and the last axis of an image counts the images.
///
/// With a Prologue there is one consumer, which computes A itself. MomentColumns is kir::Moments::columns.
template <class T, int RowBytes, int Rows, int Columns, bool Interleaved, class Epilogue, bool kStashes,
          int ImageAxes, bool kBatchesGroups, int MomentColumns = 0, class Prologue = NoPrologue>
class WgmmaKernel {
 public:
  GK_DEVICE WgmmaKernel(const WgmmaParams& params, const typename Epilogue::Args& args)
      : p_(params), args_(args), base_(shared_address(shared_memory())), warp_(uniform_warp()) {}

  GK_DEVICE void run(const typename Prologue::Args& prologue = {}) {
    const int producer = warp_ - 4 * p_.consumers;
    if (producer == 0) prepare_barriers();
    if (producer == 1 && lane() < 2) prefetch_tensor_map(lane() == 0 ? p_.a : p_.b);
    publish_mbarriers(is_paired() || is_split());
    if (producer >= 0) {
      if constexpr (kTradesRegisters) shrink_registers<24>();
      if (!kComputesA && producer == 0 && elect_lane()) produce_a();
      if (producer == 1 && elect_lane()) produce_b();
    } else {
      if constexpr (kTradesRegisters) grow_registers<240>();
      if constexpr (kComputesA) crew().template compute<Prologue>(prologue);
      consume();
    }
  }

 private:
  static constexpr bool kComputesA = !kSame<Prologue, NoPrologue>;
  static constexpr int kParts = Epilogue::kParts;
  static constexpr int kSlabs = Rows / 64;
  static constexpr int kPartColumns = Columns / kParts;
  static constexpr int kDepth = RowBytes / sizeof(T);
  static constexpr int kRun = kRunColumns;
  /// A thread has one run in each group of columns of each of its rows.
  static constexpr int kGroupColumns = kRunGroupColumns;
  static constexpr int kGroups = kPartColumns / kGroupColumns;
  static constexpr int kThreadRows = 2 * kSlabs;
  static constexpr int kRuns = kGroups * kThreadRows;
  static constexpr int kSumRegisters = kSlabs * Columns / 2;
  static constexpr bool kTradesRegisters = kSumRegisters >= kLargeTileSums;
  static constexpr int kBBytes = Columns * RowBytes;
  /// One run of every part from every lane of a warp.
  static constexpr int kParcelBytes = kParts * kRun * 4 * kWarpSize;

  static constexpr int kRunPieces = kRun / 4;

  using Sum = typename SumOf<T>::Type;
  using Sums = Sum[kSlabs][Columns / 2];

  struct Tile {
    int outer;
    int inner;
    int row;
    int column;
  };

  /// A place in the ring of stages.
  struct Slot {
    int stage = 0;
    int parity = 0;

    GK_DEVICE void advance(int stages) {
      if (++stage == stages) {
        stage = 0;
        parity ^= 1;
      }
    }
    GK_DEVICE void skip(int count, int stages) {
      for (stage += count; stage >= stages; stage -= stages) parity ^= 1;
    }
  };

  /// A place on the summed axis.
  struct Tap {
    int channel;
    int x;
    int y;
    int z = 0;

    GK_DEVICE Tap(const WindowWalk& window, int block) {
      const int tap = divide(block, window.blocks_per_tap);
      channel = (block - tap * size(window.blocks_per_tap)) * kDepth;
      y = divide(tap, window.width);
      x = tap - y * size(window.width);
      if constexpr (ImageAxes == 3) {
        z = divide(y, window.height);
        y -= z * size(window.height);
      }
    }
    GK_DEVICE int number(const WindowWalk& window) const {
      return (z * size(window.height) + y) * size(window.width) + x;
    }
    GK_DEVICE void advance(const WindowWalk& window) {
      channel += kDepth;
      if (channel < window.channels) return;
      channel = 0;
      if (++x < size(window.width)) return;
      x = 0;
      if (++y < size(window.height) || ImageAxes < 3) return;
      y = 0;
      ++z;
    }
  };

  /// A thread has 240, 168 or 96 registers, by the block's size, and needs about 32 for itself.
  static constexpr int kDataRegisters = kTradesRegisters ? 208 : kSumRegisters > 32 ? 136 : 64;
  static constexpr int kSpareRegisters =
      kDataRegisters - kSumRegisters - (sizeof(T) == 1 ? sizeof(typename Epilogue::Columns) / 4 : 0);
  /// The epilogue's loads for kAhead groups are made at once, the first during the main loop: as many as fit
  /// in the spare registers. A sliding window would gain nothing, as a wait is for all loads.
  static constexpr int kFitting =
      kSpareRegisters * 4 / (kThreadRows * int{sizeof(typename Epilogue::Loaded)});
  static constexpr int kAhead = kFitting < 1 ? 1 : kFitting < kGroups ? kFitting : kGroups;
  /// Where even one group's would be spilled, each run makes its own.
  static constexpr bool kLoadsLate =
      kThreadRows * sizeof(typename Epilogue::Loaded) / 4 > kSpareRegisters + 24;

  struct Operands {
    typename Epilogue::Columns columns;  ///< Lane l keeps those of the tile's run l, for the whole warp.
    typename Epilogue::Loaded loaded[kAhead][kThreadRows];
  };

  static GK_DEVICE int lane() { return static_cast<int>(threadIdx.x) % kWarpSize; }
  GK_DEVICE int cluster_index() const { return divide(static_cast<int>(blockIdx.x), p_.cluster_size); }
  GK_DEVICE bool is_paired() const { return p_.paired != 0; }
  GK_DEVICE bool is_split() const { return size(p_.splits) > 1; }

  GK_DEVICE RowCrew crew() const { return {p_.crew_offset, p_.m}; }

  GK_DEVICE u32 full(int stage) const { return base_ + 8 * stage; }
  GK_DEVICE u32 empty(int stage) const { return base_ + 8 * (kMaxStages + stage); }
  GK_DEVICE u32 parcels_arrived() const { return base_ + 16 * kMaxStages; }
  GK_DEVICE u32 a_stage(int stage) const { return base_ + kBarrierBytes + stage * p_.a_bytes; }
  GK_DEVICE u32 b_stage(int stage, int block) const {
    return a_stage(p_.stages) + (p_.b_stays ? block : stage) * kBBytes;
  }

  /// This block sums [first_block(0), first_block(1)).
  GK_DEVICE int first_block(int ranks_on) const {
    return divide(((is_split() ? cluster_rank() : 0) + ranks_on) * p_.blocks, p_.splits);
  }

  GK_DEVICE Tile tile_at(int item) const {
    const TileOrder& order = p_.order;
    if (order.reversed) item = order.count - 1 - item;
    const int batch = divide(item, order.per_batch);
    item -= batch * size(order.per_batch);
    const int band = divide(item, order.per_band);
    item -= band * size(order.per_band);
    const Divisor& height = band < order.full_bands ? order.band_height : order.last_band_height;
    int across = divide(item, height);
    const int down = band * size(order.band_height) + item - across * size(height);
    if (is_paired()) across = 2 * across + cluster_rank();
    const int outer = divide(batch, order.inner);
    return {outer, batch - outer * size(order.inner), down * p_.tile_rows, across * kPartColumns};
  }

  GK_DEVICE void prepare_barriers() const {
    if (lane() < p_.stages) {
      mbarrier_init(full(lane()), kComputesA ? 1 : 2);
      mbarrier_init(empty(lane()), 4 << (p_.stacked + (is_paired() ? 1 : 0)));
    }
    if (lane() == 0 && is_split()) {
      const int splits = size(p_.splits);
      const int owned = divide(4 * p_.consumers * kRuns + splits - 1 - cluster_rank(), p_.splits);
      mbarrier_init(parcels_arrived(), 1);
      mbarrier_arrive_expecting(parcels_arrived(), owned * (splits - 1) * kParcelBytes);
    }
  }

  // Producers.

  /// Calls copier(tile) for each tile, and its result for each block of that tile once a stage is free;
  /// if the operand `stays`, of the first tile alone. Returns the slot after the last.
  template <class Copier>
  GK_DEVICE Slot produce(int bytes, bool is_constant, bool stays, Copier copier) const {
    const int first = first_block(0);
    const int last = first_block(1);
    Slot slot{0, 1};
#pragma unroll 1
    for (int item = cluster_index(); item < p_.order.count; item += p_.clusters) {
      const auto copy = copier(tile_at(item));
      Tap tap(p_.window, first);
      if (!is_constant) wait_for_inputs();
#pragma unroll 1
      for (int block = first; block < last; ++block) {
        mbarrier_wait(empty(slot.stage), slot.parity);
        mbarrier_arrive_expecting(full(slot.stage), bytes);
        if (bytes > 0) copy(slot.stage, block, tap);
        tap.advance(p_.window);
        slot.advance(p_.stages);
      }
      if (stays) bytes = 0;
    }
    return slot;
  }

  GK_DEVICE void produce_a() const {
    const WindowWalk& window = p_.window;
    const int skipped_rows = is_paired() ? cluster_rank() * (p_.tile_rows / 2) : 0;
    const u16 peers = is_paired() ? 3 : 0;
    Slot slot = produce(p_.a_bytes, false, false, [&](const Tile& tile) {
      int at[4] = {tile.row + skipped_rows, tile.inner, tile.outer};
      if (p_.is_convolution) {
        int rest = at[0];
#pragma unroll
        for (int axis = 0; axis < ImageAxes; ++axis) {
          const int outer = divide(rest, window.out[axis]);
          at[axis] = (rest - outer * size(window.out[axis])) * window.stride[axis] - window.before[axis];
          rest = outer;
        }
        at[ImageAxes] = kBatchesGroups ? rest + tile.inner : rest;
      }
      const int group_start =
          window.first_channel + divide(tile.column, window.group_columns) * window.channels;
      return [&, at, group_start](int stage, int /*block*/, const Tap& tap) {
        const u32 to = a_stage(stage) + skipped_rows * RowBytes;
        const int corner[4] = {group_start + tap.channel, at[0], at[1], at[2]};
        const u16 dx = tap.x * window.dilation[0];
        const u16 dy = tap.y * window.dilation[1];
        if (!p_.is_convolution) {
          copy_box(to, p_.a, full(stage), corner, peers);
        } else if constexpr (ImageAxes == 2) {
          copy_pixels(to, p_.a, full(stage), corner, dx, dy, peers);
        } else {
          copy_pixels(to, p_.a, full(stage), {corner[0], at[0], at[1], at[2], at[3]}, dx, dy,
                      tap.z * window.dilation[2], peers);
        }
      };
    });
    if (!is_paired()) return;
    // The peer's consumers signal this block's barriers, so it has to outlive them.
#pragma unroll 1
    for (int i = 0; i < p_.stages; ++i) {
      mbarrier_wait(empty(slot.stage), slot.parity);
      slot.advance(p_.stages);
    }
  }

  /// Where a tap's last block runs on into the weights of the next tap, A is 0.
  GK_DEVICE void produce_b() const {
    produce(kBBytes, p_.b_is_constant, p_.b_stays, [&](const Tile& tile) {
      return [&, tile](int stage, int block, const Tap& tap) {
        const int depth = tap.number(p_.window) * p_.window.channels + tap.channel;
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
          const u32 to = b_stage(stage, block) + part * (kBBytes / kParts);
          const int row = tile.column + part * p_.n;
          if constexpr (Interleaved) {
            copy_box(to, p_.b, full(stage), {depth, 0, 0, 0, row / kGroupColumns});
          } else {
            copy_box(to, p_.b, full(stage), {depth, row, tile.inner, tile.outer});
          }
        }
      };
    });
    // Memory would otherwise idle until the next product has started.
    if (p_.prefetch_bytes > 0) {
      prefetch_range_to_l2(p_.prefetch + static_cast<i64>(blockIdx.x) * p_.prefetch_bytes, p_.prefetch_bytes);
    }
  }

  // Consumers.

  GK_DEVICE void consume() const {
    const int consumer = warp_ / 4;
    const bool takes_turns = p_.consumers == 2 && !p_.stacked;
    const int blocks = first_block(1) - first_block(0);
    const int first_row = p_.stacked ? consumer * Rows : 0;
    const int step = p_.clusters;
    int item = cluster_index();
    Slot slot;
    if (takes_turns && consumer == 1) {
      item += step;
      slot.skip(blocks, p_.stages);
    }
    const u32 owned = owned_runs();
#pragma unroll 1
    for (; item < p_.order.count; item += takes_turns ? 2 * step : step) {
      Tile mine = tile_at(item);
      Operands operands;
      operands.columns = Epilogue::load_columns(
          args_, first_column(mine) + existing_column(mine.column + lane() % (4 * kGroups) * kRun));
      mine.row += first_row + warp_ % 4 * 16 + lane() / 4;
      mine.column += lane() % 4 * kRun;
      wait_for_inputs();
      release_dependents();
      load_groups(operands, mine, 0);
      if constexpr (kStashes) stash(operands.columns);

      Sums sums;
      if (takes_turns && item >= step) wait_for_turn(consumer);
      const int last_stage = multiply(sums, slot, blocks, first_row);
      if (takes_turns && item + step < p_.order.count) pass_turn(consumer);
      wgmma_wait<0>();
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) pin_registers(sums[slab]);
      free_stage(last_stage);
      if (takes_turns) slot.skip(blocks, p_.stages);

      if constexpr (kMaySplit) {
        if (is_split()) add_partial_sums(sums, owned);
      }
      finish(mine, sums, operands, owned);
    }
  }

  // A barrier's number must be a constant, or the block reserves all sixteen.
  static GK_DEVICE void wait_for_turn(int consumer) {
    consumer == 0 ? sync_threads(1, 2 * kWarpgroupSize) : sync_threads(2, 2 * kWarpgroupSize);
  }
  static GK_DEVICE void pass_turn(int consumer) {
    consumer == 0 ? signal_threads(2, 2 * kWarpgroupSize) : signal_threads(1, 2 * kWarpgroupSize);
  }

  /// Starts every product of a tile. Returns the one stage that is still in use.
  GK_DEVICE int multiply(Sums& sums, Slot& slot, int blocks, int first_row) const {
    int previous = 0;
    int block = 0;
#pragma unroll 1
    do {
      const u64 a = kComputesA ? crew().descriptor((first_block(0) + block) * (RowBytes / 16))
                               : swizzled_rows<RowBytes>(a_stage(slot.stage) + first_row * RowBytes);
      const u64 b = swizzled_rows<RowBytes>(b_stage(slot.stage, block));
      mbarrier_wait(full(slot.stage), slot.parity);
      wgmma_fence();
#pragma unroll
      for (int k = 0; k < RowBytes / 32; ++k) {
#pragma unroll
        for (int slab = 0; slab < kSlabs; ++slab) {
          const int further = kComputesA ? 2 * k * p_.m : 2 * k + slab * (64 * RowBytes / 16);
          if constexpr (kIsHalf<T>) {
            wgmma<T>(sums[slab], a + further, b + 2 * k, k > 0 ? 1 : block);
          } else {
            wgmma_8bit<T>(sums[slab], a + further, b + 2 * k, k > 0 ? 1 : block);
          }
        }
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (block > 0) free_stage(previous);
      previous = slot.stage;
      slot.advance(p_.stages);
    } while (++block < blocks);
    return previous;
  }

  GK_DEVICE void free_stage(int stage) const {
    if (is_paired()) {
      if (lane() < 2) mbarrier_arrive_at_peer(peer_address(empty(stage), lane()));
    } else if (lane() == 0) {
      mbarrier_arrive(empty(stage));
    }
  }

  static GK_DEVICE Sum& sum_at(Sums& sums, int part, int run, int i) {
    const int row = run % kThreadRows;
    return sums[row / 2][(part * kGroups + run / kThreadRows) * 2 * kRun + i / 2 * 4 + row % 2 * 2 + i % 2];
  }

  // A split tile. The runs of all warps are dealt out to the blocks of the cluster, which each add up their
  // own in a fixed order.

  static constexpr bool kMaySplit = kSumRegisters < kLargeTileSums;

  /// A bit for each run that this warp finishes.
  GK_DEVICE u32 owned_runs() const {
    if (!kMaySplit || !is_split()) return ~0U;
    const int parcel = warp_ * kRuns + lane();
    return __ballot_sync(~0U, parcel - divide(parcel, p_.splits) * size(p_.splits) == cluster_rank());
  }

  GK_DEVICE void add_partial_sums(Sums& sums, u32 owned) const {
    const int splits = size(p_.splits);
    const int inbox = kBarrierBytes + p_.stages * (p_.a_bytes + kBBytes) + lane() * 16;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      const int round = divide(warp_ * kRuns + run, p_.splits);
      const int owner = warp_ * kRuns + run - round * splits;
      if (owned >> run & 1) continue;
      const int place = round * (splits - 1) + cluster_rank() - (cluster_rank() > owner ? 1 : 0);
      const u32 to = peer_address(base_ + inbox + place * kParcelBytes, owner);
#pragma unroll
      for (int piece = 0; piece < kRunPieces * kParts; ++piece) {
        const auto value = [&](int i) {
          return bit_cast<f32>(sum_at(sums, piece / kRunPieces, run, piece % kRunPieces * 4 + i));
        };
        send_to_peer(to + piece * 16 * kWarpSize, peer_address(parcels_arrived(), owner), value(0), value(1),
                     value(2), value(3));
      }
    }
    mbarrier_wait(parcels_arrived(), 0);
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      if (!(owned >> run & 1)) continue;
      const u8* from =
          shared_memory() + inbox + divide(warp_ * kRuns + run, p_.splits) * (splits - 1) * kParcelBytes;
#pragma unroll 1
      for (int peer = 1; peer < splits; ++peer, from += kParcelBytes) {
#pragma unroll
        for (int piece = 0; piece < kRunPieces * kParts; ++piece) {
          const auto values = load<4>(reinterpret_cast<const Sum*>(from + piece * 16 * kWarpSize));
#pragma unroll
          for (int i = 0; i < 4; ++i)
            sum_at(sums, piece / kRunPieces, run, piece % kRunPieces * 4 + i) += values[i];
        }
      }
    }
  }

  // The epilogue. `mine` is the start of this thread's first run.

  static GK_DEVICE int row_of(const Tile& mine, int row) { return mine.row + row / 2 * 64 + row % 2 * 8; }

  GK_DEVICE int first_column(const Tile& tile) const { return kBatchesGroups ? tile.inner * p_.n : 0; }
  GK_DEVICE auto position(const Tile& tile, int row, int column) const {
    return epilogue_position<Epilogue>(tile.outer, tile.inner, row, first_column(tile) + column);
  }

  /// Loads past an edge read a place that exists, which costs less than a branch.
  GK_DEVICE int existing_column(int column) const { return lesser(column, (p_.n - 1) & -kRun); }

  GK_DEVICE void load_groups(Operands& operands, const Tile& mine, int first) const {
    if constexpr (kLoadsLate) return;
#pragma unroll
    for (int row = 0; row < kThreadRows; ++row) {
#pragma unroll
      for (int group = first; group < lesser(first + kAhead, kGroups); ++group) {
        const auto at = position(mine, lesser(row_of(mine, row), p_.m - 1),
                                 existing_column(mine.column + kGroupColumns * group));
        operands.loaded[group - first][row] = Epilogue::load(args_, at.lanes);
      }
    }
  }

  /// Columns that would take too many registers wait in shared memory, where each warp has its own.
  GK_DEVICE typename Epilogue::Columns& stashed(int run) const {
    return reinterpret_cast<typename Epilogue::Columns*>(shared_memory() +
                                                         p_.stash_offset)[warp_ * 4 * kGroups + run];
  }

  GK_DEVICE void stash(const typename Epilogue::Columns& columns) const {
    __syncwarp();
    if (lane() < 4 * kGroups) stashed(lane()) = columns;
    __syncwarp();
  }

  GK_DEVICE typename Epilogue::Columns columns_of(const Operands& operands, int group) const {
    typename Epilogue::Columns columns;
    if constexpr (kStashes) {
      columns = stashed(4 * group + lane() % 4);
    } else if constexpr (!__is_empty(decltype(columns))) {
      u32 words[(sizeof(columns) + 3) / 4] = {};
      memcpy(words, &operands.columns, sizeof(columns));
#pragma unroll
      for (u32& word : words) word = shuffle(word, 4 * group + lane() % 4);
      memcpy(&columns, words, sizeof(columns));
    }
    return columns;
  }

  /// Transposes the 4 by 4 pairs that four neighbouring lanes hold.
  static GK_DEVICE void trade_pairs(f32 (&values)[8]) {
#pragma unroll
    for (int mask = 1; mask <= 2; mask *= 2) {
      const bool upper = (lane() & mask) != 0;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        if (i / 2 & mask) continue;
        f32& low = values[i];
        f32& high = values[i + 2 * mask];
        const f32 received = shuffle_xor(upper ? low : high, mask);
        low = upper ? received : low;
        high = upper ? high : received;
      }
    }
  }

  GK_DEVICE void finish(const Tile& mine, Sums& sums, Operands& operands, u32 owned) const {
    RunMoments<greater(MomentColumns, 1)> moments[kGroups][kSlabs];
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      if (group > 0 && group % kAhead == 0) load_groups(operands, mine, group);
      const auto columns = columns_of(operands, group);
      const int column = mine.column + kGroupColumns * group;
#pragma unroll
      for (int row = 0; row < kThreadRows; ++row) {
        const int run = group * kThreadRows + row;
        f32 values[kParts][kRun];
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
#pragma unroll
          for (int i = 0; i < kRun; ++i) values[part][i] = static_cast<f32>(sum_at(sums, part, run, i));
          if constexpr (!Interleaved) trade_pairs(values[part]);
        }
        if ((owned >> run & 1) && row_of(mine, row) < p_.m && column < p_.n) {
          const auto at = position(mine, row_of(mine, row), column);
          auto& loaded = operands.loaded[group % kAhead][row];
          if constexpr (kLoadsLate) loaded = Epilogue::load(args_, at.lanes);
          [[maybe_unused]] const auto result = Epilogue::apply(args_, at.lanes, columns, loaded, values);
          if constexpr (MomentColumns > 0) moments[group][row / 2].add(result.taken0);
        }
      }
    }
    if constexpr (MomentColumns > 0) {
      if (p_.moments != nullptr) write_moments(mine, moments);
    }
  }

  /// All exchanges come before the first store, so that they overlap.
  template <class Moments>
  GK_DEVICE void write_moments(const Tile& mine, Moments (&moments)[kGroups][kSlabs]) const {
#pragma unroll
    for (int i = 0; i < kGroups * kSlabs; ++i) moments[i / kSlabs][i % kSlabs].exchange();
    if (!Moments::has_total()) return;
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const u32 row = row_of(mine, 2 * slab);
      f32* line = p_.moments + (u64{row / 16} * p_.n + mine.column) / MomentColumns * 2 + Moments::place();
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        if (row < p_.m && mine.column + kGroupColumns * group < p_.n)
          line[group * (64 / MomentColumns)] = moments[group][slab].total();
      }
    }
  }

  const WgmmaParams& p_;
  const typename Epilogue::Args& args_;
  const u32 base_;
  const int warp_;
};

}  // namespace gk::gpu::device
