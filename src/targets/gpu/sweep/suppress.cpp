// The host's side of suppress.cuh.
#include "targets/gpu/sweep/rows.h"

namespace gk::gpu::sweep {
namespace {

using device::i64;
using device::sweep::Box;
using device::sweep::kChunkBoxes;
using device::sweep::kThreadsPerBox;

class SuppressStep final : public SweepStep {
 public:
  SuppressStep(Context& context, const kir::Kernel& kernel)
      : SweepStep(context, kernel),
        function_(add(context, "Suppression",
                      {.name = kernel.name,
                       .includes = {"targets/gpu/sweep/suppress.cuh"},
                       .text = "suppress(params)",
                       .max_threads = kChunkBoxes * kThreadsPerBox})) {}

  std::size_t scratch_bytes(const Bindings& sizes, int /*choice*/) const override {
    return rows(sizes) * length(sizes) * sizeof(Box);
  }

  std::string describe(const Bindings& /*sizes*/, int /*choice*/) const override {
    return format("chunks of {} boxes", kChunkBoxes);
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    const std::vector<kir::View>& bounds = sweep().bounds;
    launch(recorder,
           {.function = function_,
            .grid = {rows(recorder.frame().sizes)},
            .block = {kChunkBoxes, kThreadsPerBox}},
           device::sweep::Suppression{
               .kept = reinterpret_cast<Box*>(recorder.scratch()),
               .counts = reinterpret_cast<const i64*>(recorder.address(bounds[0])),
               .limit = reinterpret_cast<const i64*>(recorder.address(bounds[1])),
               .most_overlap = reinterpret_cast<const double*>(recorder.address(bounds[2])),
               .count_step = recorder.size(bounds[0].strides[0]),
               .corner_step = recorder.size(sweep().x.strides[2])});
  }

 private:
  FunctionId function_;
};

}  // namespace

std::unique_ptr<Step> make_suppress_step(Context& context, const kir::Kernel& kernel) {
  return std::make_unique<SuppressStep>(context, kernel);
}

}  // namespace gk::gpu::sweep
