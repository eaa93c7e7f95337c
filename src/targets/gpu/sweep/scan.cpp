// The host's side of scan.cuh.
#include <algorithm>
#include <cmath>

#include "targets/gpu/codegen/writer.h"
#include "targets/gpu/sweep/rows.h"

namespace gk::gpu::sweep {
namespace {

using device::sweep::kScanItems;

constexpr int kThreads = 256;

class ScanStep final : public SweepStep {
 public:
  ScanStep(Context& context, const kir::Kernel& kernel) : SweepStep(context, kernel) {
    // Rounding errors add up along the whole row, so floats are totalled in fp64.
    const DType total = is_float(sweep().x.type) ? DType::f64 : sweep().x.type;
    function_ = add(
        context, "ScanPass",
        {.name = kernel.name,
         .includes = {"targets/gpu/sweep/scan.cuh"},
         .text = format("scan<{}, {}>(params, {}, {})", stored_type(sweep().x.type),
                        stored_type(sweep().out.type), identity_of(sweep().fn, total), merge_of(sweep().fn)),
         .max_threads = kThreads});
  }

  std::size_t scratch_bytes(const Bindings& sizes, int /*choice*/) const override {
    return parts(sizes) > 1 ? parts(sizes) * rows(sizes) * sizeof(double) : 0;
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    return format("rows of {} threads{}", team(sizes),
                  parts(sizes) > 1 ? format(", split {}", parts(sizes)) : "");
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const Bindings& sizes = recorder.frame().sizes;
    const Dim3 block{team(sizes), kThreads / team(sizes)};
    const auto pass = [&](std::int64_t count, bool only_totals) {
      launch(recorder,
             {.function = function_,
              .grid = {divide_up(rows(sizes), block.y), count},
              .block = block,
              .shared_bytes = kThreads / 32 * sizeof(double)},
             device::sweep::ScanPass{parts(sizes) > 1 ? recorder.scratch() : nullptr, part_length(sizes),
                                     static_cast<std::int64_t>(only_totals)});
    };
    if (parts(sizes) > 1) pass(parts(sizes) - 1, true);
    pass(parts(sizes), false);
  }

 private:
  /// Threads read best side by side: along the row if that is dense, else across rows if there is enough
  /// work.
  std::int64_t team(const Bindings& sizes) const {
    const bool across = sizes(sweep().x.strides[sweep().axis]) != 1 && rows(sizes) >= 32 &&
                        rows(sizes) * length(sizes) > busy_threads();
    return across ? 1 : power_of_two(divide_up(length(sizes), kScanItems), 1, kThreads);
  }

  /// Rows that are too few to fill the device are cut up, if each part is worth the second launch. A part
  /// reads the totals of all before it, so there are no more parts than one has elements.
  std::int64_t part_length(const Bindings& sizes) const {
    constexpr std::int64_t kLeastTiles = 4;
    const std::int64_t tile = team(sizes) * kScanItems;
    const std::int64_t most =
        std::min({busy_threads() / (rows(sizes) * team(sizes)), length(sizes) / (kLeastTiles * tile),
                  static_cast<std::int64_t>(std::sqrt(length(sizes)))});
    return round_up(divide_up(length(sizes), std::max<std::int64_t>(most, 1)), tile);
  }
  std::int64_t parts(const Bindings& sizes) const { return divide_up(length(sizes), part_length(sizes)); }

  FunctionId function_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_scan_step(Context& context, const kir::Kernel& kernel) {
  return std::make_unique<ScanStep>(context, kernel);
}

}  // namespace gk::gpu::sweep
