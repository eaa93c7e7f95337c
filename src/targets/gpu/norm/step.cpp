// The host's side of group_norm.cuh.
#include <algorithm>
#include <bit>
#include <numeric>

#include "targets/gpu/codegen/writer.h"
#include "targets/gpu/epilogue.h"
#include "targets/gpu/norm/arguments.cuh"
#include "targets/gpu/norm/partition.h"
#include "targets/gpu/templates.h"

namespace gk::gpu::norm {
namespace {

using device::group_norm::Args;
using device::group_norm::Phase;
using device::group_norm::Sums;

/// The most channels that a thread can read at once.
int vector_width(const kir::View& x) {
  std::int64_t width = std::gcd(static_cast<std::int64_t>(16 / size_of(x.type)), x.offset.known_divisor());
  for (const std::size_t axis : {0, 1}) {
    if (x.dims[axis] != Expr(1)) width = std::gcd(width, x.strides[axis].known_divisor());
  }
  return static_cast<int>(std::gcd(width, x.dims[2].known_divisor()));
}

/// Teams are as large as lets all groups of a slab have one at once, up to `most_lanes` and a warp.
int team_bits(const Partition& partition, std::int64_t most_lanes) {
  const std::int64_t lanes =
      std::clamp<std::int64_t>(std::min(kThreads / partition.slab_groups, most_lanes), 1, 32);
  return static_cast<int>(std::bit_width(static_cast<unsigned>(lanes))) - 1;
}

Args args_for(const Extents& extents, const Partition& partition) {
  const std::int64_t step = partition.rows() * partition.chunks;
  return {.share = 1.0 / static_cast<double>(extents.pixels * extents.group_channels),
          .chunks = make_divisor(partition.chunks),
          .slabs = make_divisor(partition.slabs),
          .lanes = make_divisor(partition.lanes),
          .group_channels = make_divisor(extents.group_channels),
          .pixels = static_cast<int>(extents.pixels),
          .channels = static_cast<int>(extents.groups * extents.group_channels),
          .pixel_step = static_cast<int>(step),
          .slab_groups = static_cast<int>(partition.slab_groups),
          .rows = static_cast<int>(partition.rows()),
          .last_batch = static_cast<int>(round_up(extents.pixels, kDepth * step) - kDepth * step),
          .team_bits = team_bits(partition, kThreads),
          .chunk_team_bits = team_bits(partition, divide_up(partition.chunks, 2))};
}

/// In slots of 16 bytes: the groups' scalings and the threads' pieces.
std::int64_t shared_bytes(const Partition& partition) {
  return 16 *
         (divide_up(partition.slab_groups, 2) + (partition.lanes + partition.slab_groups) * partition.rows());
}

class GroupNormStep final : public Step {
 public:
  GroupNormStep(Context& context, const kir::Kernel& kernel)
      : norm_(std::get<kir::GroupNorm>(kernel.anchor)),
        multiprocessors_(context.architecture().multiprocessors),
        width_(vector_width(norm_.x)),
        moment_count_(norm_.moments ? context.plan().buffers[norm_.moments->buffer].elements : 0),
        epilogue_(context.plan(), kernel, {.width = width_}) {
    const std::string entry = format(
        "struct Params {{ group_norm::Args norm; Epilogue::Args epilogue; }};\n"
        "using Kernel = group_norm::GroupNorm<{}, Epilogue, {}, {}>;\n"
        "GK_DEVICE void run(const Params& params) {{ Kernel(params.norm, params.epilogue).run(); }}\n",
        stored_type(norm_.x.type), kDepth, norm_.moments ? norm_.moments->columns : 0);
    function_ = context.add({.name = kernel.name,
                             .includes = {"targets/gpu/norm/group_norm.cuh"},
                             .text = epilogue_.text() + entry,
                             .max_threads = kThreads,
                             .min_blocks = 1,
                             .cost = 60});
  }

  std::size_t scratch_bytes(const Bindings& sizes, int /*choice*/) const override {
    const Extents extents = extents_at(sizes);
    const Partition partition = choose_partition(extents, multiprocessors_);
    if (partition.is_one_launch()) return 0;
    return extents.images * partition.slabs * partition.chunks * partition.slab_groups * sizeof(Sums);
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    const Partition partition = choose_partition(extents_at(sizes), multiprocessors_);
    const char* passes = partition.is_one_launch() ? "one pass" : "two passes";
    return format("{}, {} slabs of {} chunks", sizes(moment_count_) > 0 ? "from moments" : passes,
                  partition.slabs, partition.chunks);
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const Extents extents = extents_at(recorder.frame().sizes);
    const Partition partition = choose_partition(extents, multiprocessors_);
    Args args = args_for(extents, partition);
    args.x = recorder.address(norm_.x);
    if (recorder.size(moment_count_) > 0)
      args.moments = reinterpret_cast<const float*>(recorder.frame().buffers[norm_.moments->buffer]);
    args.image_stride = recorder.size(norm_.x.strides[0]);
    args.pixel_stride = static_cast<int>(recorder.size(norm_.x.strides[1]));
    args.epsilon = static_cast<float>(norm_.epsilon);
    const auto launch_phase = [&](Phase phase) {
      args.phase = phase;
      Launch launch{.function = function_,
                    .grid = {extents.images * partition.slabs * partition.chunks},
                    .block = {kThreads},
                    .shared_bytes = shared_bytes(partition)};
      launch.append(args);
      epilogue_.append_arguments(launch, recorder.frame());
      recorder.launch(std::move(launch));
    };
    if (partition.is_one_launch()) {
      launch_phase(Phase::whole);
    } else {
      args.partials = reinterpret_cast<Sums*>(recorder.scratch());
      launch_phase(Phase::statistics);
      launch_phase(Phase::normalise);
    }
  }

 private:
  Extents extents_at(const Bindings& sizes) const {
    return {.images = sizes(norm_.x.dims[0]),
            .pixels = sizes(norm_.x.dims[1]),
            .groups = norm_.groups,
            .group_channels = sizes(norm_.x.dims[2]) / norm_.groups,
            .width = width_,
            .element_bytes = static_cast<std::int64_t>(size_of(norm_.x.type))};
  }

  const kir::GroupNorm& norm_;
  int multiprocessors_;
  int width_;
  Expr moment_count_;
  Epilogue epilogue_;
  FunctionId function_ = 0;
};

}  // namespace

bool has_anchor(const ir::Instruction& instruction, const Architecture& /*architecture*/) {
  // A block must reach across a group, even at one channel for each thread.
  const std::int64_t most_channels = instruction.attributes.integer("groups") * kThreads;
  return compute_type(instruction.inputs[0]->dtype()) == DType::f32 &&
         instruction.dim(1).range().high <= most_channels;
}

std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel) {
  return std::make_unique<GroupNormStep>(context, kernel);
}

}  // namespace gk::gpu::norm
