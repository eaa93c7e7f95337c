// The host's side of tiled.cuh.
#include "targets/gpu/attention/problem.h"
#include "targets/gpu/codegen/writer.h"

namespace gk::gpu::attention {
namespace {

constexpr int kThreads = 128;

/// The least multiple of 16 that cuts `width` into as few parts as `most` does.
std::int64_t part_width(std::int64_t width, std::int64_t most) {
  return round_up(divide_up(width, divide_up(width, most)), 16);
}

class TiledStep final : public Step {
 public:
  TiledStep(Context& context, const kir::Kernel& kernel)
      : attention_(std::get<kir::Attention>(kernel.anchor)),
        uses_mma_(context.architecture().has_mma && is_half(attention_.q.type)),
        slice_width_(part_width(value_width(attention_), 128)) {
    const std::int64_t element_bytes = uses_mma_ ? 2 : 4;
    const std::int64_t piece = 16 / element_bytes;
    const std::int64_t panel_width = part_width(key_width(attention_), 256 / element_bytes);
    const std::int64_t tile_keys = 128 / element_bytes;
    const bool is_async = context.architecture().has_mma && has_aligned_rows(attention_, piece);
    shared_bytes_ = element_bytes *
                    ((kTileQueries + tile_keys) * (panel_width + piece) + tile_keys * (slice_width_ + piece));

    const std::string_view type = stored_type(attention_.q.type);
    const std::string products = uses_mma_ ? format("MatrixProducts<{}, {}>", type, tile_keys)
                                           : format("ScalarProducts<{}>", tile_keys);
    const std::string instance =
        format("TiledAttention<{}, {}, attention::{}, {}, {}, {}, {}>", type, bias_type(attention_), products,
               tile_keys, panel_width, slice_width_, is_async);
    function_ = context.add({.name = kernel.name,
                             .includes = {"targets/gpu/attention/tiled.cuh"},
                             .text = source_text("Problem", instance, shared_bytes_),
                             .max_threads = kThreads,
                             .min_blocks = slice_width_ <= 64 ? 3 : 2,
                             .cost = 60});
    if (context.architecture().has_mma && !is_async) {
      context.note(
          format("attention of width {} reads single elements, as its rows are not aligned to 16 bytes",
                 key_width(attention_)));
    } else if (context.architecture().has_wgmma && uses_mma_) {
      context.note(
          "attention with keys wider than 512, a reversed operand or a scale that is not positive runs on "
          "the slower, portable kernel");
    }
  }

  std::string describe(const Bindings& /*sizes*/, int /*choice*/) const override {
    return uses_mma_ ? "tiles on mma" : "tiles in fp32";
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const Problem problem = problem_of(attention_, recorder);
    const std::int64_t blocks_per_head =
        divide_up(problem.queries, kTileQueries) * divide_up(problem.value_width, slice_width_);
    Launch launch{.function = function_,
                  .grid = {blocks_per_head * problem.heads * problem.batches},
                  .block = {kThreads},
                  .shared_bytes = shared_bytes_};
    launch.append(problem);
    recorder.launch(std::move(launch));
  }

 private:
  const kir::Attention& attention_;
  bool uses_mma_;
  std::int64_t slice_width_;
  std::int64_t shared_bytes_ = 0;
  FunctionId function_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_tiled_step(Context& context, const kir::Kernel& kernel) {
  return std::make_unique<TiledStep>(context, kernel);
}

}  // namespace gk::gpu::attention
