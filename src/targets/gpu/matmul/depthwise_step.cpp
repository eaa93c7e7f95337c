#include <algorithm>

#include "base/format.h"
#include "targets/gpu/epilogue.h"
#include "targets/gpu/matmul/depthwise_params.cuh"
#include "targets/gpu/matmul/steps.h"

namespace gk::gpu::matmul {
namespace {

/// The most taps that are unrolled: along the first axis, and along the first two together.
constexpr std::int64_t kMostTapsInLine = 64;
constexpr std::int64_t kMostUnrolledTaps = 49;
/// Fewer channels would leave a warp's reads scattered, and loops take them in any layout.
constexpr std::int64_t kFewestChannels = 8;

/// The results and channels of one thread.
struct Tile {
  int rows = 1;
  int columns = 1;
  int width = 1;
  int blocks = 4;  ///< That must have room for their registers on a multiprocessor.

  bool operator==(const Tile&) const = default;
};

/// The small tile reads more, but wins while the large one gives a multiprocessor fewer than `busy_threads`.
struct Tiling {
  Tile large;
  Tile small;
  int busy_threads;
};

/// From a sweep on an H100. Memory limits a small window, and arithmetic a large one.
Tiling tiling_for(const Problem& problem) {
  const SpatialAxis& x = problem.axes[0];
  const std::int64_t taps = (x.taps * problem.axes[1].taps).value();
  if (taps <= 9) return {x.stride > 1 ? Tile{1, 2, 4} : Tile{4, 4, 2}, {1, 2, 4}, 512};
  const Tile small = {2, 4, 1};
  if (x.stride > 1) return {{2, 7, 2}, small, 128};
  return {taps <= 25 ? Tile{2, 7, 4, 3} : Tile{4, 7, 2, 3}, small, 128};
}

/// The kernel has three axes, of which it unrolls two. The rows of a large window go on the third.
Problem normalize(Problem problem) {
  const SpatialAxis unit{.extent = 1, .out = 1, .taps = 1};
  std::vector<SpatialAxis>& axes = problem.axes;
  if (axes.size() == 2 && (axes[0].taps * axes[1].taps).value() > kMostUnrolledTaps)
    axes.insert(axes.begin() + 1, unit);
  axes.resize(3, unit);
  return problem;
}

/// Up to `most` results along the axis: as many as waste least, or none more if their windows do not overlap.
int results_along(const SpatialAxis& axis, int most) {
  if (axis.stride > axis.taps.value()) return 1;
  const auto out = axis.out.constant();
  if (!out) return most;
  const std::int64_t run = std::max<std::int64_t>(divide_up(*out, axis.dilation), 1);
  return static_cast<int>(divide_up(run, divide_up(run, most)));
}

std::int64_t tiles_along(const SpatialAxis& axis, std::int64_t out, int results) {
  const std::int64_t stretch = results * axis.dilation;
  return out / stretch * axis.dilation + std::min(out % stretch, axis.dilation);
}

class DepthwiseStep final : public Step {
 public:
  DepthwiseStep(Context& context, const kir::Kernel& kernel, Problem problem)
      : problem_(normalize(std::move(problem))) {
    const Tiling tiling = tiling_for(problem_);
    busy_threads_ = std::int64_t{tiling.busy_threads} * context.architecture().multiprocessors;
    const Tile large = fitted(tiling.large);
    const Tile small = fitted(tiling.small);
    const auto least = [](Expr size) { return std::max<std::int64_t>(size.range().low, 1); };
    const bool may_idle = count_threads(large, least) < busy_threads_ && small != large;
    if (!may_idle || !problem_.m.is_constant()) add_variant(context, kernel, large);
    if (may_idle) add_variant(context, kernel, small);
  }

  int choices(const Bindings& /*sizes*/) const override { return static_cast<int>(variants_.size()); }

  std::string describe(const Bindings& sizes, int choice) const override {
    const Tile& tile = variant_at(sizes, choice).tile;
    return gk::format("depthwise {}x{}, {} wide", tile.rows, tile.columns, tile.width);
  }

  void record(Recorder& recorder, int choice) const override {
    const Bindings& sizes = recorder.frame().sizes;
    const Variant& variant = variant_at(sizes, choice);
    const Tile& tile = variant.tile;
    const SpatialAxis& first = problem_.axes[0];
    device::DepthwiseParams params{};
    params.x = recorder.address(problem_.a.view);
    params.weights = recorder.address(problem_.b.view);
    params.image_stride = sizes(problem_.a.stride);
    params.axes[0] = bind(sizes, first, tile.columns);
    params.axes[1] = bind(sizes, problem_.axes[1], tile.rows);
    params.axes[2] = bind(sizes, problem_.axes[2], 1);
    params.channels = to_int(problem_.inner.value());
    params.channel_groups = make_divisor(params.channels / tile.width);
    params.planes = to_int(problem_.axes[2].taps.value());
    params.threads = to_int(count_threads(tile, sizes));
    // The kernel also counts pixels, weights and the elements of a line in 32 bits.
    to_int(std::max(
        {sizes(problem_.m), sizes(problem_.k * problem_.inner), sizes(first.extent * first.element_stride)}));
    if (sizes(product(problem_.a.view.dims)) == 0) {
      // All is padding, which must still be read from somewhere.
      params.x = params.weights;
      params.image_stride = 0;
      for (device::DepthwiseAxis& axis : params.axes) axis.extent = 0;
    }

    Launch launch{.function = variant.function,
                  .grid = {divide_up(params.threads, device::kDepthwiseThreads)},
                  .block = {device::kDepthwiseThreads}};
    launch.append(params);
    variant.epilogue.append_arguments(launch, recorder.frame());
    recorder.launch(std::move(launch));
  }

 private:
  struct Variant {
    Tile tile;
    Epilogue epilogue;
    FunctionId function;
  };

  Tile fitted(Tile tile) const {
    const SpatialAxis& x = problem_.axes[0];
    tile.rows = results_along(problem_.axes[1], tile.rows);
    tile.columns = results_along(x, tile.columns);
    tile.width = common_alignment({problem_.inner, problem_.a.view.offset, x.element_stride}, tile.width);
    return tile;
  }

  template <class Evaluate>
  std::int64_t count_threads(const Tile& tile, const Evaluate& size) const {
    const std::vector<SpatialAxis>& axes = problem_.axes;
    return size(problem_.images) * size(axes[2].out) * tiles_along(axes[1], size(axes[1].out), tile.rows) *
           tiles_along(axes[0], size(axes[0].out), tile.columns) * (problem_.inner.value() / tile.width);
  }

  const Variant& variant_at(const Bindings& sizes, int choice) const {
    const int best = count_threads(variants_.front().tile, sizes) < busy_threads_ ? 1 : 0;
    return variants_[(best + choice) % variants_.size()];
  }

  device::DepthwiseAxis bind(const Bindings& sizes, const SpatialAxis& axis, int results) const {
    const std::int64_t out = sizes(axis.out);
    return {make_divisor(tiles_along(axis, out, results)),
            make_divisor(axis.dilation),
            sizes(axis.element_stride),
            to_int(sizes(axis.extent)),
            to_int(out),
            to_int(axis.stride),
            to_int(sizes(axis.before))};
  }

  void add_variant(Context& context, const kir::Kernel& kernel, const Tile& tile) {
    const auto axis = [&](int number, int results) {
      const SpatialAxis& spatial = problem_.axes[number];
      return gk::format("TileAxis<{}, {}, {}>", results, spatial.taps.value(),
                        results > 1 ? spatial.stride : 1);
    };
    const SpatialAxis& z = problem_.axes[2];
    const bool has_planes = z.extent != 1 || z.taps != 1 || z.before != 0 || z.out != 1;
    const Epilogue epilogue(context.plan(), kernel, {.width = tile.width});
    const std::string call =
        gk::format("DepthwiseKernel<{}, {}, {}, {}, {}, Epilogue>(p.own, p.epilogue).run()",
                   type_name(problem_), tile.width, axis(0, tile.columns), axis(1, tile.rows), has_planes);
    const std::int64_t products =
        (problem_.axes[0].taps * problem_.axes[1].taps).value() * tile.rows * tile.columns;
    const FunctionId function =
        context.add({.name = gk::format("{}_depthwise{}x{}", kernel.name, tile.rows, tile.columns),
                     .includes = {"targets/gpu/matmul/depthwise.cuh"},
                     .text = kernel_text(epilogue.text(), "DepthwiseParams", call),
                     .max_threads = device::kDepthwiseThreads,
                     .min_blocks = tile.blocks,
                     .cost = static_cast<int>(10 + products / 8)});
    variants_.push_back({tile, epilogue, function});
  }

  Problem problem_;
  std::int64_t busy_threads_ = 0;
  std::vector<Variant> variants_;  ///< The larger tile first.
};

}  // namespace

bool suits_depthwise(const ir::Instruction& conv) {
  const auto weights = to_constants(conv.inputs[1]->dims());
  if (!weights || weights->front() < kFewestChannels || weights->back() > kMostTapsInLine) return false;
  return conv.rank() < 5 || (*weights)[3] * (*weights)[4] <= kMostUnrolledTaps;
}

std::unique_ptr<Step> make_depthwise_step(Context& context, const kir::Kernel& kernel, Problem problem) {
  return std::make_unique<DepthwiseStep>(context, kernel, std::move(problem));
}

}  // namespace gk::gpu::matmul
