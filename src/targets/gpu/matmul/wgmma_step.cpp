#include <algorithm>

#include "base/format.h"
#include "targets/gpu/epilogue.h"
#include "targets/gpu/loops/prologue.h"
#include "targets/gpu/matmul/schedule.h"
#include "targets/gpu/matmul/steps.h"
#include "targets/gpu/matmul/wgmma_params.cuh"
#include "targets/gpu/matmul/wgmma_problem.h"

namespace gk::gpu::matmul {
namespace {

/// A band of this many rows of tiles is finished before the next, so that its operands stay in the cache.
constexpr std::int64_t kBandHeight = 8;
/// Fetching the next kernel's weights pays only if they are few enough to stay in the cache.
constexpr std::int64_t kMostPrefetchedBytes = 7 << 20;
/// The epilogue's constants wait in shared memory if a column has about this many bytes of them.
constexpr std::int64_t kLeastStashedBytes = 10;
constexpr std::int64_t kMostStashedBytes = 24;
constexpr int kMostTunedChoices = 16;

bool is_costly(const kir::Node& node) {
  return node.kind == kir::Node::Kind::apply && node.fn != ir::Fn::relu &&
         ((node.fn >= ir::Fn::sqrt && node.fn <= ir::Fn::gelu_tanh) || node.fn == ir::Fn::pow);
}

/// Products in a row go through their tiles in opposite directions, so that each starts with what the one
/// before it has just left in the cache. All other kernels go forwards.
bool goes_backwards(const kir::Plan& plan, const kir::Kernel& kernel) {
  constexpr std::ptrdiff_t kLongRun = 256;
  const std::ptrdiff_t index = &kernel - plan.kernels.data();
  for (std::ptrdiff_t run = 0; run < std::min(index, kLongRun); ++run) {
    const auto& anchor = plan.kernels[index - run - 1].anchor;
    if (!std::holds_alternative<kir::Matmul>(anchor) && !std::holds_alternative<kir::Conv>(anchor))
      return run % 2 == 0;
  }
  return index % 2 == 0;
}

EpilogueOptions options_for(const kir::Kernel& kernel) {
  return kernel.moments ? EpilogueOptions{.taken_stores = {0}, .writes_taken = true} : EpilogueOptions{};
}

class WgmmaStep final : public Step {
 public:
  WgmmaStep(Context& context, const kir::Kernel& kernel, Problem problem)
      : groups_(has_wide_groups(problem) ? problem.inner.value() : 1),
        problem_(for_copy_engine(std::move(problem))),
        architecture_(context.architecture()),
        depth_(block_depth(problem_, groups_)),
        epilogue_(context.plan(), kernel, options_for(kernel)),
        moments_(kernel.moments.value_or(kir::Moments{})),
        moment_count_(kernel.moments ? context.plan().buffers[moments_.buffer].elements : 0),
        bytes_(kir::bytes_moved(context.plan(), kernel)),
        interleaved_(common_alignment({problem_.n}, 32) == 32 &&
                     problem_.b.batch_strides == std::array<Expr, 2>{}),
        b_is_constant_(context.plan().buffers[problem_.b.view.buffer].is_constant()),
        backwards_(goes_backwards(context.plan(), kernel)) {
    traits_.parts = problem_.parts;
    traits_.row_bytes = depth_ * element_bytes(problem_);
    if (const std::int64_t bytes = epilogue_.column_bytes();
        bytes >= kLeastStashedBytes && bytes <= kMostStashedBytes)
      traits_.stashed_bytes = bytes;
    traits_.may_pair = groups_ == 1;
    traits_.has_costly_function = std::any_of(kernel.nodes.begin(), kernel.nodes.end(), is_costly);
    traits_.loads_residual =
        std::any_of(kernel.nodes.begin(), kernel.nodes.end(), [&](const kir::Node& node) {
          return node.kind == kir::Node::Kind::load && !context.plan().buffers[node.buffer].is_constant();
        });
    shapes_ = context.options().exhaustive_tune ? possible_shapes() : useful_shapes();
    for (const TileShape shape : shapes_) functions_.push_back(context.add(source(kernel, shape)));
    add_prologue(context, kernel);
  }

  bool runs_prologue(const Bindings& sizes) const override {
    return prologue_ && sizes(problem_.m) <= loops::kMostPrologueRows;
  }

  int choices(const Bindings& sizes) const override {
    return std::min(kMostTunedChoices, static_cast<int>(schedules(sizes).size()));
  }

  std::string describe(const Bindings& sizes, int choice) const override {
    return to_string(schedules(sizes)[choice]);
  }

  void record(Recorder& recorder, int choice) const override {
    const Bindings& sizes = recorder.frame().sizes;
    const Schedule schedule = schedules(sizes)[choice];
    Launch launch;
    const bool computes_a = runs_prologue(sizes);
    launch.function =
        computes_a ? prologue_function_
                   : functions_[std::find(shapes_.begin(), shapes_.end(), schedule.shape) - shapes_.begin()];
    launch.grid = {schedule.clusters * schedule.cluster_size()};
    launch.block = {128 * schedule.consumer_count() + schedule.shape.producer_threads()};
    launch.cluster = {schedule.cluster_size()};
    launch.shared_bytes = schedule.shared_bytes;

    device::WgmmaParams params = parameters(sizes, schedule);
    const int box_rows = schedule.paired ? schedule.loaded_rows / 2 : schedule.loaded_rows;
    params.a = recorder.encode(a_layout(recorder, std::max(box_rows, 1)));
    if (sizes(moment_count_) > 0)
      params.moments = reinterpret_cast<float*>(recorder.frame().buffers[moments_.buffer]);
    params.b = recorder.encode(b_layout(recorder, schedule.shape.columns / problem_.parts));
    const auto next = recorder.next_weights();
    if (std::ssize(next) <= kMostPrefetchedBytes) {
      params.prefetch = reinterpret_cast<const device::u8*>(next.data());
      params.prefetch_bytes = to_int(std::ssize(next) / launch.grid.x / 16 * 16);
    }
    launch.append(params);
    epilogue_.append_arguments(launch, recorder.frame());
    if (computes_a) prologue_->append_arguments(launch, recorder.frame());
    recorder.launch(std::move(launch));
  }

 private:
  template <class Evaluate>
  Workload workload(const Evaluate& size) const {
    Workload work = traits_;
    work.batches = size(problem_.outer) * size(problem_.inner);
    work.m = size(problem_.m);
    work.n = size(problem_.n);
    work.blocks = divide_up(size(problem_.channels), depth_);
    for (const SpatialAxis& axis : problem_.axes) work.blocks *= axis.taps.value();
    work.bytes = size(bytes_);
    return work;
  }

  std::int64_t crew_bytes(std::int64_t rows) const {
    return device::kCrewBytes + rows * problem_.k.value() * element_bytes(problem_);
  }

  std::vector<Schedule> schedules(const Bindings& sizes) const {
    Workload work = workload(sizes);
    work.may_split = sizes(moment_count_) == 0;
    if (!runs_prologue(sizes)) return rank_schedules(work, shapes_, architecture_);
    work.crew_bytes = crew_bytes(work.m);
    return rank_schedules(work, {&prologue_shape_, 1}, architecture_);
  }

  /// One more kernel, in the shape that suits a single row.
  void add_prologue(Context& context, const kir::Kernel& kernel) {
    if (problem_.k.known_divisor() % depth_ != 0 || problem_.m.range().low > loops::kMostPrologueRows) return;
    prologue_ = loops::Prologue::make(context.plan(), kernel, 128);
    if (!prologue_) return;
    Workload work = workload([](Expr size) { return std::max<std::int64_t>(size.hint(), 1); });
    work.m = 1;
    work.crew_bytes = crew_bytes(1);
    prologue_shape_ = rank_schedules(work, possible_shapes(), architecture_).front().shape;
    prologue_function_ = context.add(source(kernel, prologue_shape_, prologue_->text()));
  }

  std::vector<TileShape> possible_shapes() const {
    std::vector<TileShape> shapes;
    for (const TileShape shape : tile_shapes()) {
      const bool straddles_groups = groups_ > 1 && problem_.n.value() / groups_ % shape.columns != 0;
      if (shape.columns % (device::kRunGroupColumns * problem_.parts) == 0 && !straddles_groups)
        shapes.push_back(shape);
    }
    return shapes;
  }

  /// Those that are clearly best for some number of rows that the problem may have.
  std::vector<TileShape> useful_shapes() const {
    constexpr std::int64_t kManyRows = 1 << 20;
    constexpr double kWorthCompiling = 1.02;
    const std::vector<TileShape> possible = possible_shapes();
    std::vector<TileShape> useful;
    Workload work = workload([](Expr size) { return std::max<std::int64_t>(size.hint(), 1); });
    const auto add_best = [&] {
      const Schedule best = rank_schedules(work, possible, architecture_).front();
      if (useful.empty() || rank_schedules(work, useful, architecture_).front().microseconds >
                                kWorthCompiling * best.microseconds) {
        useful.push_back(best.shape);
      }
    };
    add_best();
    const Expr rows = problem_.outer * problem_.inner * problem_.m;
    if (rows.is_constant() && problem_.n.is_constant()) return useful;
    work.batches = 1;
    work.bytes = 0;
    if (!problem_.n.is_constant()) work.n = 1024;
    const Range range = rows.range();
    for (work.m = std::clamp<std::int64_t>(range.low, 16, kManyRows);
         work.m <= std::min(range.high, kManyRows); work.m += work.m / 3) {
      add_best();
    }
    return useful;
  }

  Source source(const kir::Kernel& kernel, TileShape shape, const std::string& prologue = {}) const {
    const std::string call =
        gk::format("WgmmaKernel<{}, {}, {}, {}, {}, Epilogue, {}, {}, {}, {}{}>(p.own, p.epilogue).run({})",
                   type_name(problem_), traits_.row_bytes, shape.rows, shape.columns, interleaved_,
                   traits_.stashed_bytes > 0, std::max<std::size_t>(problem_.axes.size(), 2),
                   problem_.has_window() && problem_.inner != 1, moments_.columns,
                   prologue.empty() ? "" : ", Prologue", prologue.empty() ? "" : "p.prologue");
    return {.name = gk::format("{}_wgmma{}x{}", kernel.name, shape.rows, shape.columns),
            .includes = {"targets/gpu/matmul/wgmma.cuh"},
            .text = kernel_text(epilogue_.text(), "WgmmaParams", call, prologue),
            .max_threads = 2 * 128 + shape.producer_threads(),
            .min_blocks = shape.is_small() ? 2 : 1,
            .cost = 25 + shape.sums_per_thread() / 3};
  }

  device::WgmmaParams parameters(const Bindings& sizes, const Schedule& schedule) const {
    const Workload work = workload(sizes);
    device::WgmmaParams params{};
    const std::int64_t band = schedule.down <= 2 * kBandHeight ? schedule.down : kBandHeight;
    const int count = to_int(work.batches * schedule.down * schedule.across);
    params.order = {.count = count,
                    .reversed = backwards_ && count > schedule.clusters,
                    .full_bands = to_int(schedule.down / band),
                    .per_batch = make_divisor(schedule.down * schedule.across),
                    .inner = make_divisor(sizes(problem_.inner)),
                    .per_band = make_divisor(band * schedule.across),
                    .band_height = make_divisor(band),
                    .last_band_height = make_divisor(schedule.down % band)};
    params.window = window_walk(sizes);
    params.m = to_int(work.m);
    params.n = to_int(work.n);
    params.blocks = to_int(work.blocks);
    params.is_convolution = problem_.has_window() && !is_all_padding(sizes);
    params.b_is_constant = b_is_constant_;
    params.b_stays = schedule.b_stays;
    params.consumers = schedule.consumer_count();
    params.stacked = schedule.consumers == Consumers::stacked;
    params.tile_rows = schedule.tile_rows();
    params.a_bytes = schedule.loaded_rows * work.row_bytes;
    params.stash_offset = to_int(schedule.stash_offset);
    params.stages = schedule.stages;
    params.paired = schedule.paired;
    params.splits = make_divisor(schedule.splits);
    params.cluster_size = make_divisor(schedule.cluster_size());
    params.clusters = to_int(schedule.clusters);
    if (runs_prologue(sizes)) params.crew_offset = to_int(schedule.shared_bytes - crew_bytes(work.m));
    return params;
  }

  /// A tensor map cannot describe an empty image. Its zeros are read from beyond the end of a tiny matrix.
  bool is_all_padding(const Bindings& sizes) const {
    return std::any_of(problem_.axes.begin(), problem_.axes.end(),
                       [&](const SpatialAxis& axis) { return sizes(axis.extent) <= 0; });
  }

  device::WindowWalk window_walk(const Bindings& sizes) const {
    device::WindowWalk walk{};
    walk.channels = to_int(sizes(problem_.channels));
    walk.group_columns = make_divisor(groups_ > 1 ? sizes(problem_.n) / groups_ : 0);
    walk.first_channel = is_all_padding(sizes) ? depth_ : 0;
    walk.blocks_per_tap = make_divisor(divide_up(walk.channels, depth_));
    walk.width = make_divisor(problem_.has_window() ? problem_.axes[0].taps.value() : 1);
    walk.height = make_divisor(problem_.has_window() ? problem_.axes[1].taps.value() : 1);
    for (std::size_t i = 0; i < problem_.axes.size(); ++i) {
      const SpatialAxis& axis = problem_.axes[i];
      walk.out[i] = make_divisor(sizes(axis.out));
      walk.stride[i] = to_int(axis.stride);
      walk.dilation[i] = to_int(axis.dilation);
      walk.before[i] = to_int(sizes(axis.before));
    }
    return walk;
  }

  /// Of `depth` contiguous elements, then of further axes with these sizes and strides in elements.
  TensorMapLayout layout(const Recorder& recorder, const Operand& operand, Expr depth, const Ints& dims,
                         const Ints& strides) const {
    TensorMapLayout result;
    result.type = problem_.type;
    result.address = recorder.address(operand.view);
    result.dims = {recorder.size(depth)};
    result.dims.insert(result.dims.end(), dims.begin(), dims.end());
    for (const std::int64_t stride : strides) result.byte_strides.push_back(stride * element_bytes(problem_));
    result.swizzle_bytes = traits_.row_bytes;
    result.l2_fetch_bytes = 256;
    return result;
  }

  TensorMapLayout matrix_layout(const Recorder& recorder, const Operand& operand, std::int64_t rows,
                                int box_rows) const {
    TensorMapLayout result = layout(recorder, operand, problem_.k,
                                    {rows, recorder.size(problem_.inner), recorder.size(problem_.outer)},
                                    {recorder.size(operand.stride), recorder.size(operand.batch_strides[1]),
                                     recorder.size(operand.batch_strides[0])});
    result.box = {depth_, box_rows, 1, 1};
    return result;
  }

  TensorMapLayout a_layout(const Recorder& recorder, int box_rows) const {
    if (!problem_.has_window())
      return matrix_layout(recorder, problem_.a, recorder.size(problem_.m), box_rows);
    if (is_all_padding(recorder.frame().sizes)) {
      TensorMapLayout tiny = matrix_layout(recorder, problem_.b, 1, box_rows);
      tiny.dims[0] = kAlignmentBytes / element_bytes(problem_);
      return tiny;
    }
    Ints dims;
    Ints strides;
    Ints steps = {1};
    TensorMapLayout::Im2col im2col{.channels = depth_, .pixels = box_rows};
    for (const SpatialAxis& axis : problem_.axes) {
      dims.push_back(recorder.size(axis.extent));
      strides.push_back(recorder.size(axis.element_stride));
      steps.push_back(axis.stride);
      im2col.lower_corner.push_back(-recorder.size(axis.before));
      im2col.upper_corner.push_back(recorder.size(axis.after) - reach(axis));
    }
    dims.push_back(recorder.size(problem_.images));
    strides.push_back(recorder.size(problem_.a.stride));
    steps.push_back(1);
    TensorMapLayout result = layout(recorder, problem_.a, problem_.channels * groups_, dims, strides);
    result.l2_fetch_bytes = 128;
    result.element_strides = std::move(steps);
    result.im2col = std::move(im2col);
    return result;
  }

  TensorMapLayout b_layout(const Recorder& recorder, int box_rows) const {
    const std::int64_t rows = recorder.size(problem_.n) * problem_.parts;
    if (!interleaved_) return matrix_layout(recorder, problem_.b, rows, box_rows);
    // Row 8 * q + 2 * j + e of each 32 lands in row 8 * j + 2 * q + e.
    const std::int64_t row = recorder.size(problem_.b.stride);
    TensorMapLayout result =
        layout(recorder, problem_.b, problem_.k, {2, 4, 4, rows / 32}, {row, 8 * row, 2 * row, 32 * row});
    result.box = {depth_, 2, 4, 4, box_rows / 32};
    return result;
  }

  std::int64_t groups_;  ///< Wide ones.
  Problem problem_;
  const Architecture& architecture_;
  int depth_;  ///< Of a block.
  Epilogue epilogue_;
  kir::Moments moments_;
  Expr moment_count_;
  Expr bytes_;
  bool interleaved_;
  bool b_is_constant_;
  bool backwards_;
  Workload traits_;  ///< The members that do not depend on sizes.
  std::vector<TileShape> shapes_;
  std::vector<FunctionId> functions_;  ///< One for each shape.
  std::optional<loops::Prologue> prologue_;
  TileShape prologue_shape_;
  FunctionId prologue_function_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_wgmma_step(Context& context, const kir::Kernel& kernel, Problem problem) {
  return std::make_unique<WgmmaStep>(context, kernel, std::move(problem));
}

}  // namespace gk::gpu::matmul
