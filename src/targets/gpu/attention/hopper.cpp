// The host's side of hopper.cuh.
#include <algorithm>
#include <array>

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
  int tile_keys = 0;
  int stages = 0;
  int query_stages = 0;

  std::int64_t threads() const { return std::int64_t{128} * (groups + 1); }

  std::int64_t shared_bytes() const {
    constexpr std::int64_t kBarrierBytes = 256;
    const std::int64_t key_panels = divide_up(key_width, kPanelColumns);
    const std::int64_t value_panels = divide_up(slice_width, kPanelColumns);
    const std::int64_t query_rows = (query_stages * key_panels + 1) * groups * kTileQueries;
    const std::int64_t key_rows = (key_panels + value_panels) * stages * tile_keys;
    return (query_rows + key_rows) * kPanelRowBytes + std::int64_t{4} * stages * tile_keys + kBarrierBytes;
  }
};

std::string_view bias_kind(const kir::Attention& attention) {
  if (!attention.bias) return "none";
  return attention.bias->strides[2] == Expr(0) || attention.q.dims[2] == Expr(1) ? "per_key" : "full";
}

int most_tile_keys(const kir::Attention& attention) {
  // A tile of a full bias waits in registers.
  if (bias_kind(attention) == "full") return value_width(attention) > 192 ? 32 : 64;
  // A short prompt that an image attends to would leave much of a whole tile empty.
  const Expr keys = attention.k.dims[2];
  const bool is_prompt =
      !attention.bias && keys != attention.q.dims[2] && keys.hint() > 64 && keys.hint() <= 80;
  return is_prompt ? 80 : 128;
}

/// Registers decide the number of warpgroups and the tile; shared memory, the depth of the rings.
Tiling tiling_for(const kir::Attention& attention, const Architecture& architecture) {
  const std::int64_t slices = divide_up(value_width(attention), kSliceWidths.back());
  Tiling tiling;
  tiling.key_width = static_cast<int>(round_up(key_width(attention), 16));
  tiling.slice_width =
      *std::lower_bound(kSliceWidths.begin(), kSliceWidths.end(), divide_up(value_width(attention), slices));
  const int width = std::max(tiling.key_width, tiling.slice_width);
  tiling.groups = width <= 64 ? 3 : width <= 256 ? 2 : 1;
  tiling.tile_keys = width <= 128 ? 128 : width <= 256 ? 64 : 32;
  tiling.tile_keys = std::min(tiling.tile_keys, most_tile_keys(attention));
  tiling.stages = 4;
  tiling.query_stages = width <= 128 ? 2 : 1;
  while (tiling.shared_bytes() > architecture.shared_bytes_per_block) --tiling.stages;
  return tiling;
}

/// The copy engine has no negative strides.
bool runs_forward(const kir::View& view) {
  return std::all_of(view.strides.begin(), view.strides.end(),
                     [](Expr stride) { return provably_le(0, stride); });
}

device::TensorMap map_of(const kir::View& view, int box_rows, Recorder& recorder) {
  TensorMapLayout layout{.type = view.type,
                         .address = recorder.address(view),
                         .dims = {recorder.size(view.dims[3])},
                         .box = {kPanelColumns, box_rows, 1, 1},
                         .swizzle_bytes = kPanelRowBytes};
  for (const std::size_t axis : {2, 1, 0}) {
    layout.dims.push_back(recorder.size(view.dims[axis]));
    layout.byte_strides.push_back(layout.dims.back() > 1 ? 2 * recorder.size(view.strides[axis]) : 16);
  }
  return recorder.encode(layout);
}

class HopperStep final : public Step {
 public:
  HopperStep(Context& context, const kir::Kernel& kernel)
      : attention_(std::get<kir::Attention>(kernel.anchor)),
        multiprocessors_(context.architecture().multiprocessors),
        tiling_(tiling_for(attention_, context.architecture())) {
    const std::string instance =
        format("HopperAttention<{}, {}, {}, attention::BiasKind::{}, {}, {}, {}, {}, {}, {}>",
               stored_type(attention_.q.type), result_type(attention_), bias_type(attention_),
               bias_kind(attention_), tiling_.key_width, tiling_.slice_width, tiling_.groups,
               tiling_.tile_keys, tiling_.stages, tiling_.query_stages);
    function_ = context.add({.name = kernel.name,
                             .includes = {"targets/gpu/attention/hopper.cuh"},
                             .text = source_text("HopperArgs", instance, tiling_.shared_bytes()),
                             .max_threads = static_cast<int>(tiling_.threads()),
                             .min_blocks = 1,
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
    Launch launch{.function = function_,
                  .grid = {std::min<std::int64_t>(args.schedule.count, multiprocessors_)},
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
    return choose_passes(streams_of(problem), divide_up(problem.queries, kTileQueries), tiling_.groups,
                         multiprocessors_);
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

  const kir::Attention& attention_;
  std::int64_t multiprocessors_;
  Tiling tiling_;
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
