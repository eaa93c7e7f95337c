#include <algorithm>
#include <optional>

#include "base/format.h"
#include "targets/gpu/epilogue.h"
#include "targets/gpu/matmul/portable_params.cuh"
#include "targets/gpu/matmul/steps.h"

namespace gk::gpu::matmul {
namespace {

constexpr int kSmallTile = 64;
constexpr int kLargeTile = 128;
constexpr std::int64_t kMostSplits = 16;
constexpr std::int64_t kFewestBlocksInSplit = 4;

std::int64_t shared_bytes(std::int64_t tile) {
  const std::int64_t stages =
      2 * tile * device::kTiledStages * (device::kTiledDepthBytes + device::kTiledPaddingBytes);
  const std::int64_t corners = tile * std::int64_t{sizeof(device::WindowCorner)};
  return std::max(stages + corners, tile * (tile * 4 + device::kTiledPaddingBytes));
}

/// How many elements of an operand can be read at once.
int piece_width(const Problem& problem, const Operand& operand, Expr rows) {
  const int aligned = line_alignment(problem, operand, static_cast<int>(16 / size_of(problem.type)));
  return common_alignment({operand.depth_is_contiguous ? problem.channels : rows}, aligned);
}

device::StridedMatrices bind(const Recorder& recorder, const Operand& operand) {
  return {recorder.address(operand.view),
          recorder.size(operand.stride),
          {recorder.size(operand.batch_strides[0]), recorder.size(operand.batch_strides[1])}};
}

device::WindowAxis bind(const Recorder& recorder, const SpatialAxis& axis) {
  return {make_divisor(recorder.size(axis.out)),
          make_divisor(recorder.size(axis.taps)),
          recorder.size(axis.element_stride),
          to_int(recorder.size(axis.extent)),
          to_int(axis.stride),
          to_int(axis.dilation),
          to_int(recorder.size(axis.before))};
}

class PortableStep final : public Step {
 public:
  PortableStep(Context& context, const kir::Kernel& kernel, Problem problem)
      : problem_(std::move(problem)),
        architecture_(context.architecture()),
        library_is_faster_(is_half(problem_.type) || std::holds_alternative<kir::Matmul>(kernel.anchor)) {
    const Problem& p = problem_;
    const Range rows = p.m.range();
    if (rows.low <= device::kMatvecRows && !p.has_window() && p.a.depth_is_contiguous &&
        p.b.depth_is_contiguous) {
      matvec_ = add_matvec(context, kernel);
      if (rows.high <= device::kMatvecRows) return;
    }
    small_ = add_tiled(context, kernel, kSmallTile);
    const auto most = [](Expr size) { return std::min<std::int64_t>(size.range().high, 1 << 20); };
    if (shared_bytes(kLargeTile) <= architecture_.shared_bytes_per_block &&
        fills_large_tiles(most(p.outer * p.inner), most(p.m), most(p.n))) {
      large_ = add_tiled(context, kernel, kLargeTile);
    }
  }

  bool prefers_library(const Bindings& sizes) const override {
    return library_is_faster_ && shape_at(sizes).tile == kLargeTile && sizes(problem_.k) >= 256;
  }

  std::size_t scratch_bytes(const Bindings& sizes, int /*choice*/) const override {
    const Shape shape = shape_at(sizes);
    return shape.splits == 1 ? 0 : shape.tiles() * shape.splits * shape.tile * shape.tile * sizeof(float);
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    const Shape shape = shape_at(sizes);
    if (shape.tile == 0) return "matvec";
    return gk::format("{0} {1}x{1}{2}", uses_mma() ? "mma" : "fma", shape.tile,
                      shape.splits > 1 ? gk::format(" split {}", shape.splits) : "");
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const Shape shape = shape_at(recorder.frame().sizes);
    device::PortableParams params{};
    params.a = bind(recorder, problem_.a);
    params.b = bind(recorder, problem_.b);
    params.m = to_int(recorder.size(problem_.m));
    params.n = to_int(recorder.size(problem_.n));
    params.k = to_int(recorder.size(problem_.k));
    params.inner = make_divisor(recorder.size(problem_.inner));
    params.tiles_down = make_divisor(shape.down);
    params.tiles_across = make_divisor(shape.across);
    params.blocks_per_split = to_int(shape.blocks_per_split);
    if (shape.splits > 1) {
      params.partial_sums = reinterpret_cast<float*>(recorder.scratch());
      params.counters = recorder.counters(shape.tiles());
    }
    params.channels = make_divisor(recorder.size(problem_.channels));
    for (std::size_t i = 0; i < problem_.axes.size(); ++i) params.axes[i] = bind(recorder, problem_.axes[i]);

    const Variant& variant = *(shape.tile == 0 ? matvec_ : shape.tile == kSmallTile ? small_ : large_);
    Launch launch;
    launch.function = variant.function;
    launch.grid = {to_int(shape.tiles()), shape.splits};
    launch.block = {shape.tile == 0 ? device::kMatvecThreads : 2 * shape.tile};
    launch.shared_bytes = shared_bytes(shape.tile);
    launch.append(params);
    variant.epilogue.append_arguments(launch, recorder.frame());
    recorder.launch(std::move(launch));
  }

 private:
  struct Variant {
    FunctionId function;
    Epilogue epilogue;
  };

  struct Shape {
    std::int64_t tile = 0;  ///< 0 for the matrix-vector kernel.
    std::int64_t batches = 1;
    std::int64_t down = 1;
    std::int64_t across = 1;
    std::int64_t splits = 1;
    std::int64_t blocks_per_split = 0;

    std::int64_t tiles() const { return batches * down * across; }
  };

  bool uses_mma() const { return architecture_.has_mma && is_half(problem_.type); }

  bool fills_large_tiles(std::int64_t batches, std::int64_t m, std::int64_t n) const {
    const std::int64_t columns = n * problem_.parts;
    return m > kSmallTile && columns > kSmallTile &&
           batches * divide_up(m, kLargeTile) * divide_up(columns, kLargeTile) >=
               architecture_.multiprocessors;
  }

  Shape shape_at(const Bindings& sizes) const {
    const std::int64_t m = sizes(problem_.m);
    const std::int64_t n = sizes(problem_.n);
    Shape shape;
    shape.batches = sizes(problem_.outer) * sizes(problem_.inner);
    if (matvec_ && m <= device::kMatvecRows) {
      shape.across = divide_up(n, device::kMatvecThreads / architecture_.warp_size);
      return shape;
    }
    shape.tile = large_ && fills_large_tiles(shape.batches, m, n) ? kLargeTile : kSmallTile;
    shape.down = divide_up(m, shape.tile);
    shape.across = divide_up(n, shape.tile / problem_.parts);
    const auto depth_bytes = sizes(problem_.k) * static_cast<std::int64_t>(size_of(problem_.type));
    const std::int64_t blocks = std::max<std::int64_t>(1, divide_up(depth_bytes, device::kTiledDepthBytes));
    const std::int64_t wanted =
        std::min(2 * architecture_.multiprocessors / shape.tiles(), blocks / kFewestBlocksInSplit);
    shape.blocks_per_split = divide_up(blocks, std::clamp<std::int64_t>(wanted, 1, kMostSplits));
    shape.splits = divide_up(blocks, shape.blocks_per_split);
    return shape;
  }

  Variant add_matvec(Context& context, const kir::Kernel& kernel) const {
    const Problem& p = problem_;
    const Epilogue epilogue(context.plan(), kernel, {.width = 1});
    const int width = std::min(piece_width(p, p.a, p.m), piece_width(p, p.b, p.n));
    const std::string call = gk::format("matvec<{}, {}, Epilogue>(p.own, p.epilogue)", type_name(p), width);
    return {context.add({.name = kernel.name + "_matvec",
                         .includes = {"targets/gpu/matmul/matvec.cuh"},
                         .text = kernel_text(epilogue.text(), "PortableParams", call),
                         .max_threads = device::kMatvecThreads,
                         .cost = 15}),
            epilogue};
  }

  Variant add_tiled(Context& context, const kir::Kernel& kernel, int tile) const {
    const Problem& p = problem_;
    // The columns of one call of the epilogue must not reach into the next group.
    const bool grouped = p.has_window() && p.inner != 1;
    const Epilogue epilogue(context.plan(), kernel, {.width = grouped ? common_alignment({p.n}, 8) : 8});
    const auto panel = [&](const Operand& operand, Expr rows) {
      return gk::format("Panel<{}, {}, {}, {}>", type_name(p), tile, operand.depth_is_contiguous,
                        piece_width(p, operand, rows));
    };
    const std::string call = gk::format(
        "TiledKernel<{}, {}, {}<{}>, {}, {}, Epilogue>(p.own, p.epilogue).run()", panel(p.a, p.m),
        panel(p.b, p.n), uses_mma() ? "MmaSums" : "ScalarSums", tile, p.axes.size(), architecture_.has_mma);
    return {context.add({.name = gk::format("{}_tile{}", kernel.name, tile),
                         .includes = {"targets/gpu/matmul/tiled.cuh"},
                         .text = kernel_text(epilogue.text(), "PortableParams", call),
                         .max_threads = 2 * tile,
                         .min_blocks = 2,
                         .cost = 30}),
            epilogue};
  }

  Problem problem_;
  const Architecture& architecture_;
  bool library_is_faster_;  ///< On large problems. In true fp32, cuDNN is not.
  std::optional<Variant> matvec_;
  std::optional<Variant> small_;
  std::optional<Variant> large_;
};

}  // namespace

std::unique_ptr<Step> make_portable_step(Context& context, const kir::Kernel& kernel, Problem problem) {
  return std::make_unique<PortableStep>(context, kernel, std::move(problem));
}

}  // namespace gk::gpu::matmul
