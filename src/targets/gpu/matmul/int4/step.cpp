#include <algorithm>
#include <optional>

#include "base/format.h"
#include "kir/int4.h"
#include "targets/gpu/epilogue.h"
#include "targets/gpu/loops/prologue.h"
#include "targets/gpu/matmul/int4/params.cuh"
#include "targets/gpu/matmul/steps.h"

namespace gk::gpu::matmul {
namespace {

using device::kInt4GemmWarps;
using device::kPairColumns;
using device::kRecordDepth;

static_assert(kRecordDepth == kir::kInt4Depth && device::kStripColumns == kir::kInt4Strip);

constexpr std::int64_t kSumBytes = sizeof(float);
constexpr std::int64_t kGemmColumns = std::int64_t{kInt4GemmWarps} * kPairColumns;
constexpr std::int64_t kMostSplits = 16;
constexpr int kMatvecWarps = 8;
constexpr std::int64_t kMostStages = 4;
constexpr std::int64_t kBlocksPerMultiprocessor = 2;

class Int4Step final : public Step {
 public:
  Int4Step(Context& context, const kir::Kernel& kernel, Problem problem, const kir::Int4& int4)
      : problem_(std::move(problem)),
        architecture_(context.architecture()),
        scales_(int4.scales),
        group_(std::min<std::int64_t>(int4.group, kRecordDepth)),
        records_(divide_up(problem_.k.value(), kRecordDepth)),
        pairs_(divide_up(problem_.n.value() * problem_.parts, kPairColumns)),
        b_is_constant_(context.plan().buffers[problem_.b.view.buffer].is_constant() &&
                       context.plan().buffers[scales_.buffer].is_constant()),
        narrow_epilogue_(context.plan(), kernel, {.width = 1}),
        epilogue_(context.plan(), kernel) {
    const Range rows = problem_.m.range();
    if (suits_matvec(std::max<std::int64_t>(rows.low, 1))) add_matvec(context, kernel);
    if (suits_matvec(rows.high)) return;
    const bool has_two_sizes = is_half(problem_.type);
    const std::int64_t few = has_two_sizes ? 32 : 16;
    const std::int64_t many = architecture_.has_wgmma ? 128 : 64;
    if (!has_two_sizes || rows.low <= many / 2) add_gemm(context, kernel, few);
    if (has_two_sizes && rows.high > many / 2) add_gemm(context, kernel, many);
  }

  bool runs_prologue(const Bindings& sizes) const override {
    const std::int64_t m = sizes(problem_.m);
    return prologue_ && m <= loops::kMostPrologueRows && suits_matvec(m);
  }

  std::size_t scratch_bytes(const Bindings& sizes, int /*choice*/) const override {
    if (suits_matvec(sizes(problem_.m))) return 0;
    const Tiling tiling = tiling_for(sizes(problem_.m));
    return tiling.splits == 1 ? 0
                              : tiling.tiles * tiling.splits * tiling.gemm.rows * kGemmColumns * kSumBytes;
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    if (suits_matvec(sizes(problem_.m))) return "int4 matvec";
    const Tiling tiling = tiling_for(sizes(problem_.m));
    return gk::format("int4 {}x{}{}", tiling.gemm.rows, kGemmColumns,
                      tiling.splits > 1 ? gk::format(" split {}", tiling.splits) : "");
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const device::Int4Params params{
        .a = recorder.address(problem_.a.view),
        .a_stride = recorder.size(problem_.a.stride),
        .codes = reinterpret_cast<const device::u8*>(recorder.address(problem_.b.view)),
        .scales = reinterpret_cast<const device::u8*>(recorder.address(scales_)),
        .m = to_int(recorder.size(problem_.m)),
        .n = to_int(problem_.n.value()),
        .k = to_int(problem_.k.value()),
        .records = to_int(records_),
        .pairs = to_int(pairs_),
        .b_is_constant = b_is_constant_};
    recorder.launch(suits_matvec(params.m) ? matvec_launch(recorder, params) : gemm_launch(recorder, params));
  }

 private:
  struct Gemm {
    std::int64_t rows = 0;
    std::int64_t shared_bytes = 0;
    FunctionId function = 0;
  };

  struct Tiling {
    Gemm gemm;
    std::int64_t tiles = 0;
    std::int64_t splits = 1;
    std::int64_t records_per_split = 0;
  };

  std::int64_t element_bytes() const { return static_cast<std::int64_t>(size_of(problem_.type)); }
  std::int64_t record_bytes() const {
    return 2 * (device::kRecordCodeBytes + kRecordDepth / group_ * kPairColumns * element_bytes());
  }
  std::string record_type() const {
    return gk::format("Record<{}, {}, {}>", type_name(problem_), group_, problem_.parts);
  }
  /// What leaves room for a second block, or for one of the next kernel.
  std::int64_t half_of_shared_memory() const {
    return architecture_.shared_bytes_per_multiprocessor / 2 - 1024;
  }

  // The matrix-vector kernel.

  std::int64_t matvec_rows() const { return is_half(problem_.type) ? 8 : 4; }
  std::int64_t matvec_stages() const {
    return std::clamp<std::int64_t>(half_of_shared_memory() * 3 / 4 / (kMatvecWarps * record_bytes()), 2,
                                    kMostStages);
  }
  std::int64_t sums_bytes(std::int64_t m) const { return m * kMatvecWarps * kPairColumns * kSumBytes; }
  /// Without the sums.
  std::int64_t matvec_bytes(std::int64_t m) const {
    return device::kInt4CrewBytes + kMatvecWarps * matvec_stages() * record_bytes() +
           m * (records_ * kRecordDepth * element_bytes() + device::kInt4PaddingBytes);
  }
  bool suits_matvec(std::int64_t m) const {
    return m <= matvec_rows() && matvec_bytes(m) + sums_bytes(m) <= architecture_.shared_bytes_per_block;
  }

  void add_matvec(Context& context, const kir::Kernel& kernel) {
    const auto add = [&](const std::string& call, const std::string& prologue) {
      const std::string statement =
          gk::format("Int4Matvec<{}, {}, {}, {}, Epilogue>(p.own).{}", record_type(),
                     is_half(problem_.type) ? "LateScaledPairSums" : "ScalarPairSums<4>", kMatvecWarps,
                     matvec_stages(), call);
      return context.add({.name = kernel.name + "_int4_matvec",
                          .includes = {"targets/gpu/matmul/int4/matvec.cuh"},
                          .text = kernel_text(narrow_epilogue_.text(), "Int4Params", statement, prologue),
                          .max_threads = kMatvecWarps * 32,
                          .min_blocks = kBlocksPerMultiprocessor,
                          .cost = 20});
    };
    const Range rows = problem_.m.range();
    if (rows.low <= loops::kMostPrologueRows)
      prologue_ = loops::Prologue::make(context.plan(), kernel, kMatvecWarps * 32);
    if (prologue_) prologue_matvec_ = add("run<Prologue>(p.epilogue, p.prologue)", prologue_->text());
    if (!prologue_ || rows.high > loops::kMostPrologueRows) matvec_ = add("run(p.epilogue)", {});
  }

  Launch matvec_launch(Recorder& recorder, device::Int4Params params) const {
    const std::int64_t fixed = matvec_bytes(params.m);
    const std::int64_t room = (architecture_.shared_bytes_per_block - fixed) / sums_bytes(params.m);
    params.pairs_per_block =
        to_int(std::min(room, divide_up(pairs_, architecture_.multiprocessors * kBlocksPerMultiprocessor)));
    const bool computes_a = runs_prologue(recorder.frame().sizes);
    Launch launch{.function = computes_a ? prologue_matvec_ : matvec_,
                  .grid = {divide_up(pairs_, params.pairs_per_block)},
                  .block = {std::int64_t{kMatvecWarps} * 32},
                  .shared_bytes = fixed + params.pairs_per_block * sums_bytes(params.m)};
    launch.append(params);
    narrow_epilogue_.append_arguments(launch, recorder.frame());
    if (prologue_ && computes_a) prologue_->append_arguments(launch, recorder.frame());
    return launch;
  }

  // The GEMM kernel.

  void add_gemm(Context& context, const kir::Kernel& kernel, std::int64_t rows) {
    const std::int64_t stage = rows * kRecordDepth * element_bytes() + kInt4GemmWarps * record_bytes();
    const std::int64_t stages = std::clamp<std::int64_t>(half_of_shared_memory() / stage, 2, kMostStages);
    const bool on_wgmma = is_half(problem_.type) && architecture_.has_wgmma;
    const char* sums = on_wgmma ? "Wgmma" : is_half(problem_.type) ? "Mma" : "Scalar";
    const std::string statement =
        gk::format("Int4Gemm<{}, {}PairSums<{}>, {}, Epilogue>(p.own).run(p.epilogue)", record_type(), sums,
                   rows, stages);
    Source source{.name = gk::format("{}_int4_{}", kernel.name, rows),
                  .includes = {"targets/gpu/matmul/int4/gemm.cuh"},
                  .text = kernel_text(epilogue_.text(), "Int4Params", statement),
                  .max_threads = kInt4GemmWarps * 32,
                  .min_blocks = kBlocksPerMultiprocessor,
                  .cost = 35};
    if (on_wgmma) source.includes.emplace_back("targets/gpu/matmul/int4/hopper_sums.cuh");
    const std::int64_t tile_bytes = rows * (kGemmColumns + 4) * kSumBytes;
    gemms_.push_back({rows, std::max(stages * stage, tile_bytes), context.add(std::move(source))});
  }

  Tiling tiling_for(std::int64_t m) const {
    Tiling tiling{m > gemms_.back().rows / 2 ? gemms_.back() : gemms_.front()};
    tiling.tiles = divide_up(m, tiling.gemm.rows) * divide_up(pairs_, kInt4GemmWarps);
    // Each split has to store a tile of sums, and one block to add them all up.
    const std::int64_t wanted =
        std::min(kBlocksPerMultiprocessor * architecture_.multiprocessors / tiling.tiles,
                 records_ / std::max<std::int64_t>(2, tiling.gemm.rows / 16));
    tiling.records_per_split = divide_up(records_, std::clamp<std::int64_t>(wanted, 1, kMostSplits));
    tiling.splits = divide_up(records_, tiling.records_per_split);
    return tiling;
  }

  Launch gemm_launch(Recorder& recorder, device::Int4Params params) const {
    const Tiling tiling = tiling_for(params.m);
    params.tiles_across = make_divisor(divide_up(pairs_, kInt4GemmWarps));
    params.records_per_split = to_int(tiling.records_per_split);
    if (tiling.splits > 1) {
      params.partial_sums = reinterpret_cast<float*>(recorder.scratch());
      params.counters = recorder.counters(tiling.tiles);
    }
    Launch launch{.function = tiling.gemm.function,
                  .grid = {to_int(tiling.tiles), tiling.splits},
                  .block = {std::int64_t{kInt4GemmWarps} * 32},
                  .shared_bytes = tiling.gemm.shared_bytes};
    launch.append(params);
    epilogue_.append_arguments(launch, recorder.frame());
    return launch;
  }

  Problem problem_;
  const Architecture& architecture_;
  kir::View scales_;
  std::int64_t group_;
  std::int64_t records_;
  std::int64_t pairs_;
  bool b_is_constant_;
  Epilogue narrow_epilogue_;  ///< Of the matrix-vector kernel.
  Epilogue epilogue_;
  std::optional<loops::Prologue> prologue_;
  FunctionId matvec_ = 0;
  FunctionId prologue_matvec_ = 0;
  std::vector<Gemm> gemms_;  ///< By their rows.
};

}  // namespace

std::unique_ptr<Step> make_int4_step(Context& context, const kir::Kernel& kernel, Problem problem,
                                     const kir::Int4& int4) {
  return std::make_unique<Int4Step>(context, kernel, std::move(problem), int4);
}

}  // namespace gk::gpu::matmul
