// The host's side of tiled.cuh.
#include <algorithm>

#include "targets/gpu/attention/problem.h"
#include "targets/gpu/codegen/writer.h"
#include "targets/gpu/matrix_cores.h"

namespace gk::gpu::attention {
namespace {

/// The least multiple of 16 that cuts `width` into as few parts as `most` does.
std::int64_t part_width(std::int64_t width, std::int64_t most) {
  return round_up(divide_up(width, divide_up(width, most)), 16);
}

class TiledStep final : public Step {
 public:
  TiledStep(Context& context, const kir::Kernel& kernel)
      : attention_(std::get<kir::Attention>(kernel.anchor)),
        instruction_(matrix_instruction(context.architecture(), attention_.q.type)),
        threads_(4 * context.architecture().warp_size),
        slice_width_(part_width(value_width(attention_), 128)) {
    const Architecture& architecture = context.architecture();
    const bool on_cores = !instruction_.empty();
    const DType element = on_cores ? attention_.q.type : DType::f32;
    const auto element_bytes = static_cast<std::int64_t>(size_of(element));
    const std::int64_t piece = 16 / element_bytes;
    const std::int64_t panel_width = part_width(key_width(attention_), 256 / element_bytes);
    const bool has_aligned_operands =
        has_aligned_rows(attention_, static_cast<std::int64_t>(16 / size_of(attention_.q.type)));
    const bool is_aligned = has_aligned_operands && element == attention_.q.type;
    // A narrow warp with no copy_async has the fewest registers to spare.
    const bool is_cramped = architecture.warp_size == 32 && !architecture.has_mma;
    std::int64_t tile_keys =
        128 / element_bytes / (is_cramped && (slice_width_ > 64 || attention_.bias) ? 2 : 1);
    // A second band halves the reads of keys and values.
    if (is_half(element) && !is_cramped &&
        slice_width_ <= (architecture.has_mma && !attention_.bias ? 128 : 64) &&
        attention_.q.dims[2].hint() > 2 * kTileQueries)
      bands_ = 2;

    const bool is_swizzled = architecture.has_mma && is_aligned && is_half(element);
    // Narrow heads leave registers for more scores, and so need fewer barriers.
    if (is_swizzled && bands_ == 2 && std::max(panel_width, slice_width_) <= 64 && !attention_.bias)
      tile_keys *= 2;
    const auto pitch = [&](std::int64_t width) {
      return is_swizzled ? round_up(width, 8 * piece) : width + piece;
    };
    const auto bytes_for = [&](std::int64_t keys) {
      // Some devices store the values transposed.
      const std::int64_t values =
          std::max(keys * pitch(slice_width_), is_swizzled ? 0 : slice_width_ * pitch(keys));
      return element_bytes * ((bands_ * kTileQueries + keys) * pitch(panel_width) + values);
    };
    // With two blocks, one's softmax overlaps the other's products.
    const std::int64_t half_room = architecture.shared_bytes_per_multiprocessor / 2;
    if (tile_keys >= 32 && bytes_for(tile_keys) > half_room && bytes_for(tile_keys / 2) <= half_room)
      tile_keys /= 2;
    const std::int64_t shared_bytes = bytes_for(tile_keys);
    shared_bytes_ = dynamic_shared_bytes(architecture, shared_bytes);

    const std::string_view type = stored_type(attention_.q.type);
    const std::string products = on_cores ? format("MatrixProducts<{}, {}, {}>", type, tile_keys, bands_)
                                          : format("ScalarProducts<{}>", tile_keys);
    const std::string instance =
        format("TiledAttention<{}, {}, {}, attention::{}, {}, {}, {}, {}, {}, {}, {}>", type,
               result_type(attention_), scoring(attention_), products, bands_, tile_keys, panel_width,
               slice_width_, key_width(attention_) > panel_width, is_aligned, architecture.has_mma);
    function_ = context.add({.name = kernel.name + "_tiles",
                             .includes = {"targets/gpu/attention/tiled.cuh"},
                             .text = source_text("Problem", instance, shared_bytes),
                             .max_threads = threads_,
                             .min_blocks = bands_ * slice_width_ <= 64 ? 3 : 2,
                             .cost = 60 * bands_});
    if (!has_aligned_operands) {
      context.note(
          format("attention of width {} reads single elements, as its rows are not aligned to 16 bytes",
                 key_width(attention_)));
    } else if (architecture.has_wgmma && on_cores) {
      context.note(
          "attention with keys wider than 512, a reversed operand or a scale that is not positive runs on "
          "the slower, portable kernel");
    }
  }

  std::string describe(const Bindings& /*sizes*/, int /*choice*/) const override {
    return instruction_.empty() ? "tiles in fp32" : format("tiles on {}", instruction_);
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const Problem problem = problem_of(attention_, recorder);
    const std::int64_t blocks_per_head =
        divide_up(problem.queries, bands_ * kTileQueries) * divide_up(problem.value_width, slice_width_);
    Launch launch{.function = function_,
                  .grid = {blocks_per_head * problem.heads * problem.batches},
                  .block = {threads_},
                  .shared_bytes = shared_bytes_};
    launch.append(problem);
    recorder.launch(std::move(launch));
  }

 private:
  const kir::Attention& attention_;
  std::string_view instruction_;
  int threads_;
  int bands_ = 1;
  std::int64_t slice_width_;
  std::int64_t shared_bytes_ = 0;
  FunctionId function_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_tiled_step(Context& context, const kir::Kernel& kernel) {
  return std::make_unique<TiledStep>(context, kernel);
}

}  // namespace gk::gpu::attention
