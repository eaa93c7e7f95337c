#include <algorithm>
#include <optional>

#include "base/format.h"
#include "targets/gpu/epilogue.h"
#include "targets/gpu/matmul/portable_params.cuh"
#include "targets/gpu/matmul/steps.h"
#include "targets/gpu/matmul/tilings.h"
#include "targets/gpu/matrix_cores.h"

namespace gk::gpu::matmul {
namespace {

constexpr std::int64_t kMostSplits = 16;
constexpr std::int64_t kFewestBlocksInSplit = 4;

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
    const auto most = [](Expr size) { return std::min<std::int64_t>(size.range().high, 1 << 20); };
    for (const Tiling& tiling :
         tilings_for(architecture_, p.type,
                     p.a.depth_is_contiguous && p.b.depth_is_contiguous && has_whole_pieces())) {
      if (tiled_.empty() ||
          (may_take(tiling) && fills_device(tiling, most(p.outer * p.inner), most(p.m), most(p.n))))
        tiled_.push_back(add_tiled(context, kernel, tiling));
    }
  }

  int choices(const Bindings& sizes) const override {
    return takes_matvec(sizes) ? 1 : static_cast<int>(tiled_.size());
  }

  bool prefers_library(const Bindings& sizes) const override {
    return library_is_faster_ && !takes_matvec(sizes) && tiled_.size() > 1 &&
           fills_device(tiled_[1].tiling, sizes(problem_.outer * problem_.inner), sizes(problem_.m),
                        sizes(problem_.n)) &&
           sizes(problem_.k) >= 256;
  }

  std::size_t scratch_bytes(const Bindings& sizes, int choice) const override {
    const Shape shape = shape_at(sizes, choice);
    const Tiling& tiling = shape.variant->tiling;
    return shape.splits == 1 ? 0
                             : shape.tiles() * shape.splits * tiling.rows * tiling.columns * sizeof(float);
  }

  std::string describe(const Bindings& sizes, int choice) const override {
    if (takes_matvec(sizes)) return "matvec";
    const Shape shape = shape_at(sizes, choice);
    return gk::format("{} {}x{}{}", instruction().empty() ? "fma" : instruction(), shape.variant->tiling.rows,
                      shape.variant->tiling.columns,
                      shape.splits > 1 ? gk::format(" split {}", shape.splits) : "");
  }

  void record(Recorder& recorder, int choice) const override {
    const Shape shape = shape_at(recorder.frame().sizes, choice);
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

    const Variant& variant = *shape.variant;
    Launch launch;
    launch.function = variant.function;
    launch.grid = {to_int(shape.tiles()), shape.splits};
    launch.block = {variant.tiling.threads};
    launch.shared_bytes = dynamic_shared_bytes(architecture_, variant.tiling.shared_bytes());
    launch.append(params);
    variant.epilogue.append_arguments(launch, recorder.frame());
    recorder.launch(std::move(launch));
  }

 private:
  struct Variant {
    FunctionId function;
    Epilogue epilogue;
    Tiling tiling;  ///< The matrix-vector kernel has only its threads.
  };

  struct Shape {
    const Variant* variant = nullptr;
    std::int64_t batches = 1;
    std::int64_t down = 1;
    std::int64_t across = 1;
    std::int64_t splits = 1;
    std::int64_t blocks_per_split = 0;

    std::int64_t tiles() const { return batches * down * across; }
  };

  std::string_view instruction() const { return matrix_instruction(architecture_, problem_.type); }
  bool takes_matvec(const Bindings& sizes) const {
    return matvec_ && sizes(problem_.m) <= device::kMatvecRows;
  }

  bool has_whole_pieces() const {
    const Problem& p = problem_;
    return std::min(piece_width(p, p.a, p.m), piece_width(p, p.b, p.n)) * size_of(p.type) == 16;
  }

  /// A wide tile is worth compiling only for long sums over aligned rows, and columns that fill it.
  bool may_take(const Tiling& tiling) const {
    if (tiling.columns == tiling.rows) return true;
    const Problem& p = problem_;
    const std::int64_t columns = p.n.hint() * p.parts;
    return p.k.hint() >= 1024 &&
           round_up(columns, tiling.columns) * 10 <= round_up(columns, tiling.rows) * 11 &&
           has_whole_pieces();
  }

  std::int64_t count_tiles(const Tiling& tiling, std::int64_t batches, std::int64_t m, std::int64_t n) const {
    return batches * divide_up(m, tiling.rows) * divide_up(n * problem_.parts, tiling.columns);
  }

  bool fills_device(const Tiling& tiling, std::int64_t batches, std::int64_t m, std::int64_t n) const {
    return 2 * m > tiling.rows && 2 * n * problem_.parts > tiling.columns &&
           3 * count_tiles(tiling, batches, m, n) >= 2 * std::int64_t{architecture_.multiprocessors};
  }

  /// The one with which the busiest multiprocessor ends first.
  std::size_t best_tiled(const Bindings& sizes) const {
    const std::int64_t batches = sizes(problem_.outer) * sizes(problem_.inner);
    const std::int64_t m = sizes(problem_.m);
    const std::int64_t n = sizes(problem_.n);
    const auto time = [&](const Variant& variant) {
      const Tiling& tiling = variant.tiling;
      const std::int64_t rounds =
          divide_up(count_tiles(tiling, batches, m, n), architecture_.multiprocessors);
      return static_cast<double>(rounds * tiling.rows * tiling.columns) / tiling.speed;
    };
    return std::ranges::min_element(tiled_, {}, time) - tiled_.begin();
  }

  Shape shape_at(const Bindings& sizes, int choice) const {
    const std::int64_t n = sizes(problem_.n);
    Shape shape;
    shape.batches = sizes(problem_.outer) * sizes(problem_.inner);
    if (takes_matvec(sizes)) {
      shape.variant = &*matvec_;
      shape.across = divide_up(n, device::kMatvecThreads / architecture_.warp_size);
      return shape;
    }
    shape.variant = &tiled_[(best_tiled(sizes) + choice) % tiled_.size()];
    const Tiling& tiling = shape.variant->tiling;
    shape.down = divide_up(sizes(problem_.m), tiling.rows);
    shape.across = divide_up(n, tiling.columns / problem_.parts);
    const auto depth_bytes = sizes(problem_.k) * static_cast<std::int64_t>(size_of(problem_.type));
    const std::int64_t blocks = std::max<std::int64_t>(1, divide_up(depth_bytes, tiling.depth_bytes));
    const std::int64_t wanted =
        std::min(2 * architecture_.multiprocessors / shape.tiles(), blocks / kFewestBlocksInSplit);
    shape.blocks_per_split =
        divide_up(blocks, std::clamp<std::int64_t>(wanted, 1, tiling.may_split ? kMostSplits : 1));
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
            epilogue,
            {.threads = device::kMatvecThreads}};
  }

  Variant add_tiled(Context& context, const kir::Kernel& kernel, const Tiling& tiling) const {
    const Problem& p = problem_;
    // The columns of one call of the epilogue must not reach into the next group.
    const bool grouped = p.has_window() && p.inner != 1;
    const Epilogue epilogue(context.plan(), kernel, {.width = grouped ? common_alignment({p.n}, 8) : 8});
    const auto panel = [&](const Operand& operand, Expr rows, std::int64_t tile_rows) {
      return gk::format("Panel<{}, {}, {}, {}, {}, {}>", type_name(p), tile_rows, tiling.depth_bytes,
                        operand.depth_is_contiguous, piece_width(p, operand, rows), tiling.is_swizzled);
    };
    const std::string call = gk::format(
        "TiledKernel<{}, {}, {}, Tiling<{}, {}, {}, {}, {}, {}>, {}, Epilogue>(p.own, p.epilogue).run()",
        panel(p.a, p.m, tiling.rows), panel(p.b, p.n, tiling.columns),
        instruction().empty() ? "ScalarSums" : "MatrixSums", tiling.threads, tiling.stages,
        architecture_.has_mma, tiling.slabs, tiling.shared_bytes(), tiling.may_split, p.axes.size());
    return {context.add({.name = gk::format("{}_tile{}x{}", kernel.name, tiling.rows, tiling.columns),
                         .includes = {"targets/gpu/matmul/tiled.cuh"},
                         .text = kernel_text(epilogue.text(), "PortableParams", call),
                         .max_threads = tiling.threads,
                         .min_blocks = tiling.columns > tiling.rows ? 1 : 2,
                         .cost = 30}),
            epilogue, tiling};
  }

  Problem problem_;
  const Architecture& architecture_;
  bool library_is_faster_;  ///< On large problems. In true fp32, cuDNN is not.
  std::optional<Variant> matvec_;
  std::vector<Variant> tiled_;  ///< From the smallest tile up.
};

}  // namespace

std::unique_ptr<Step> make_portable_step(Context& context, const kir::Kernel& kernel, Problem problem) {
  return std::make_unique<PortableStep>(context, kernel, std::move(problem));
}

}  // namespace gk::gpu::matmul
