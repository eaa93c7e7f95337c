// The host's side of hopper.cuh.
#include <algorithm>
#include <array>
#include <utility>

#include "targets/gpu/attention/passes.h"
#include "targets/gpu/attention/problem.h"
#include "targets/gpu/codegen/writer.h"

namespace gk::gpu::attention {
namespace {

constexpr int kPanelColumns = 64;
constexpr int kPanelRowBytes = 128;
constexpr int kWidestKeys = 512;
/// Those that wgmma_from_registers has.
constexpr std::array kSliceWidths{32, 40, 64, 80, 96, 128, 160, 192, 256};

/// The compile-time shape of the kernel.
struct Tiling {
  int key_width = 0;
  int slice_width = 0;
  int groups = 0;
  int loading_threads = 128;
  int blocks = 1;  ///< On a multiprocessor.
  int tile_keys = 0;
  int stages = 0;
  int query_stages = 0;
  std::int64_t staged_bias_bytes = 0;  ///< Of an element; 0 unless the bias comes through shared memory.

  std::int64_t threads() const { return std::int64_t{128} * groups + loading_threads; }

  std::int64_t shared_bytes() const {
    constexpr std::int64_t kBarrierBytes = 384;
    const std::int64_t key_panels = divide_up(key_width, kPanelColumns);
    const std::int64_t value_panels = divide_up(slice_width, kPanelColumns);
    const std::int64_t query_rows = (query_stages * key_panels + 1) * groups * kTileQueries;
    const std::int64_t key_rows = (key_panels + value_panels) * stages * tile_keys;
    const std::int64_t bias_bytes = (4 + staged_bias_bytes * groups * kTileQueries) * stages * tile_keys;
    return (query_rows + key_rows) * kPanelRowBytes + bias_bytes + kBarrierBytes;
  }
};

/// The same problem, with a bias that is the same for all queries as its key bias.
kir::Attention with_key_bias(kir::Attention attention) {
  if (attention.bias && !attention.key_bias && attention.bias->dims[0] == attention.q.dims[0] &&
      (attention.bias->strides[2] == Expr(0) || attention.q.dims[2] == Expr(1))) {
    std::swap(attention.bias, attention.key_bias);
  }
  return attention;
}

/// The copy engine has no negative strides.
bool runs_forward(const kir::View& view) {
  return std::all_of(view.strides.begin(), view.strides.end(),
                     [](Expr stride) { return provably_le(0, stride); });
}

bool can_be_staged(const kir::View& bias) {
  return runs_forward(bias) && starts_rows_aligned(bias, static_cast<std::int64_t>(16 / size_of(bias.type)));
}

int most_tile_keys(const kir::Attention& attention, const Tiling& tiling) {
  // A tile of a bias that is not staged waits in registers.
  if (attention.bias && tiling.staged_bias_bytes == 0) return value_width(attention) > 192 ? 32 : 64;
  const Expr keys = attention.k.dims[2];
  if (tiling.blocks > 1 || keys.range().high <= 64) return 64;
  if (attention.bias || attention.key_bias) return 128;
  // Even shares of a known number of keys leave least of the last tile empty.
  if (keys.is_constant() && !attention.causal && !attention.behind && !attention.ahead)
    return static_cast<int>(round_up(divide_up(keys.value(), divide_up(keys.value(), 128)), 16));
  // So does a tile that fits the short prompt that an image attends to.
  return keys != attention.q.dims[2] && keys.hint() > 64 && keys.hint() <= 80 ? 80 : 128;
}

/// Registers decide the number of warpgroups and the tile; shared memory, the depth of the rings.
Tiling tiling_for(const kir::Attention& attention, const Architecture& architecture) {
  const std::int64_t slices = divide_up(value_width(attention), kSliceWidths.back());
  Tiling tiling;
  tiling.key_width = static_cast<int>(round_up(key_width(attention), 16));
  tiling.slice_width =
      *std::lower_bound(kSliceWidths.begin(), kSliceWidths.end(), divide_up(value_width(attention), slices));
  const int width = std::max(tiling.key_width, tiling.slice_width);
  if (attention.bias && width <= 128 && can_be_staged(*attention.bias))
    tiling.staged_bias_bytes = static_cast<std::int64_t>(size_of(attention.bias->type));
  tiling.groups = width <= 64 ? 3 : width <= 256 ? 2 : 1;
  std::int64_t room = architecture.shared_bytes_per_block;
  const Dims& q = attention.q.dims;
  if (width <= 64 && q[2].range().high <= kTileQueries &&
      (q[0] * q[1]).hint() > architecture.multiprocessors) {
    // One tile of queries cannot keep several warpgroups busy, so small blocks share a multiprocessor
    // instead: as many as registers allow.
    constexpr std::int64_t kReservedBytes = 1024;
    tiling.groups = 1;
    tiling.loading_threads = attention.key_bias ? 64 : 32;
    tiling.blocks = attention.key_bias ? 2 : 3;
    room = architecture.shared_bytes_per_multiprocessor / tiling.blocks - kReservedBytes;
  }
  tiling.tile_keys = width <= 128 ? 128 : width <= 256 ? 64 : 32;
  tiling.tile_keys = std::min(tiling.tile_keys, most_tile_keys(attention, tiling));
  tiling.query_stages = width <= 128 ? 2 : 1;
  if (tiling.staged_bias_bytes > 0 && tiling.tile_keys == 128) {
    // Two stages of whole tiles are worth the second stage of queries. Failing that, the tiles are halved.
    tiling.stages = 2;
    if (tiling.shared_bytes() > room) tiling.query_stages = 1;
    if (tiling.shared_bytes() > room) {
      tiling.query_stages = 2;
      tiling.tile_keys = 64;
    }
  }
  tiling.stages = 4;
  while (tiling.shared_bytes() > room) --tiling.stages;
  return tiling;
}

device::TensorMap map_of(const kir::View& view, int box_rows, Recorder& recorder) {
  const auto element_bytes = static_cast<std::int64_t>(size_of(view.type));
  TensorMapLayout layout{.type = view.type,
                         .address = recorder.address(view),
                         .dims = {recorder.size(view.dims[3])},
                         .box = {kPanelRowBytes / element_bytes, box_rows, 1, 1},
                         .swizzle_bytes = kPanelRowBytes};
  for (const std::size_t axis : {2, 1, 0}) {
    layout.dims.push_back(recorder.size(view.dims[axis]));
    layout.byte_strides.push_back(layout.dims.back() > 1 ? element_bytes * recorder.size(view.strides[axis])
                                                         : 16);
  }
  return recorder.encode(layout);
}

class HopperStep final : public Step {
 public:
  HopperStep(Context& context, const kir::Kernel& kernel)
      : attention_(with_key_bias(std::get<kir::Attention>(kernel.anchor))),
        tiling_(tiling_for(attention_, context.architecture())),
        blocks_(std::int64_t{tiling_.blocks} * context.architecture().multiprocessors) {
    const std::string instance =
        format("HopperAttention<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}>", stored_type(attention_.q.type),
               result_type(attention_), scoring(attention_), tiling_.staged_bias_bytes > 0, tiling_.key_width,
               tiling_.slice_width, tiling_.groups, tiling_.tile_keys, tiling_.stages, tiling_.query_stages);
    function_ = context.add({.name = kernel.name,
                             .includes = {"targets/gpu/attention/hopper.cuh"},
                             .text = source_text("HopperArgs", instance, tiling_.shared_bytes()),
                             .max_threads = static_cast<int>(tiling_.threads()),
                             .min_blocks = tiling_.blocks,
                             .cost = 80});
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    return format("wgmma {}x{}", passes_of(sizes_of(attention_, sizes)).size * kTileQueries,
                  tiling_.tile_keys);
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    device::attention::HopperArgs args{.problem = problem_of(attention_, recorder)};
    args.schedule = schedule_of(args.problem);
    if (args.schedule.count == 0) return;
    args.q = map_of(attention_.q, kTileQueries, recorder);
    // A map cannot be empty. With no keys, the kernel reads through none.
    const bool has_keys = args.problem.keys > 0;
    args.k = has_keys ? map_of(attention_.k, tiling_.tile_keys, recorder) : args.q;
    args.v = has_keys ? map_of(attention_.v, tiling_.tile_keys, recorder) : args.q;
    if (has_keys && attention_.bias && tiling_.staged_bias_bytes > 0)
      args.bias = map_of(*attention_.bias, kTileQueries, recorder);
    else
      args.bias = args.q;
    Launch launch{.function = function_,
                  .grid = {std::min<std::int64_t>(args.schedule.count, blocks_)},
                  .block = {tiling_.threads()},
                  .shared_bytes = tiling_.shared_bytes()};
    launch.append(args);
    recorder.launch(std::move(launch));
  }

 private:
  std::int64_t streams_of(const Problem& problem) const {
    return divide_up(problem.value_width, tiling_.slice_width) * problem.heads * problem.batches;
  }

  Passes passes_of(const Problem& problem) const {
    // The keys that a query in the middle sees, less one.
    const std::int64_t window =
        std::int64_t{problem.last_to_see_start} + problem.keys - 1 - problem.first_to_see_end;
    const KeyTiles key_tiles = [&](int size) {
      const std::int64_t keys =
          std::min<std::int64_t>(problem.keys, window + std::int64_t{size} * kTileQueries);
      return std::max<std::int64_t>(divide_up(keys, tiling_.tile_keys), 1);
    };
    return choose_passes(streams_of(problem), divide_up(problem.queries, kTileQueries), tiling_.groups,
                         blocks_, attention_.behind ? key_tiles : KeyTiles());
  }

  device::attention::Schedule schedule_of(const Problem& problem) const {
    const Passes passes = passes_of(problem);
    const std::int64_t streams = streams_of(problem);
    const auto tiles = static_cast<int>(divide_up(problem.queries, kTileQueries));
    return {.large_divisor = make_divisor(problem.causal ? streams : passes.large),
            .small_divisor = make_divisor(problem.causal ? streams : passes.small),
            .slices = make_divisor(divide_up(problem.value_width, tiling_.slice_width)),
            .heads = make_divisor(problem.heads),
            .heads_per_group = make_divisor(problem.heads_per_group),
            .count = static_cast<int>(streams * (passes.large + passes.small)),
            .large_count = static_cast<int>(streams * passes.large),
            .size = passes.size,
            .large_end = tiles,
            .small_end = tiles - passes.large * passes.size};
  }

  kir::Attention attention_;
  Tiling tiling_;
  std::int64_t blocks_;
  FunctionId function_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_hopper_step(Context& context, const kir::Kernel& kernel) {
  const auto& attention = std::get<kir::Attention>(kernel.anchor);
  const bool fits = context.architecture().has_wgmma && is_half(attention.q.type) &&
                    static_cast<float>(attention.scale) > 0 && key_width(attention) <= kWidestKeys &&
                    has_aligned_rows(attention, 8) && runs_forward(attention.q) &&
                    runs_forward(attention.k) && runs_forward(attention.v);
  return fits ? std::make_unique<HopperStep>(context, kernel) : nullptr;
}

}  // namespace gk::gpu::attention
