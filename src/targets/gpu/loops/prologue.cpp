#include "targets/gpu/loops/prologue.h"

#include <algorithm>

#include "targets/gpu/loops/printer.h"

namespace gk::gpu::loops {
namespace {

class AfterPrologue final : public Step {
 public:
  AfterPrologue(std::shared_ptr<const Step> prologue, std::unique_ptr<Step> product)
      : prologue_(std::move(prologue)), product_(std::move(product)) {}

  int choices(const Bindings& sizes) const override { return product_->choices(sizes); }
  bool prefers_library(const Bindings& sizes) const override { return product_->prefers_library(sizes); }
  bool runs_prologue(const Bindings& /*sizes*/) const override { return true; }

  std::size_t scratch_bytes(const Bindings& sizes, int choice) const override {
    return std::max(prologue_->scratch_bytes(sizes, 0), product_->scratch_bytes(sizes, choice));
  }

  std::string describe(const Bindings& sizes, int choice) const override {
    const std::string own = product_->describe(sizes, choice);
    return product_->runs_prologue(sizes) ? own + ", with its prologue"
                                          : format("{}, then {}", prologue_->describe(sizes, 0), own);
  }

  void record(Recorder& recorder, int choice) const override {
    if (!product_->runs_prologue(recorder.frame().sizes)) prologue_->record(recorder, 0);
    product_->record(recorder, choice);
  }

 private:
  std::shared_ptr<const Step> prologue_;
  std::unique_ptr<Step> product_;
};

}  // namespace

std::optional<Prologue> Prologue::make(const kir::Plan& plan, const kir::Kernel& kernel, int threads) {
  constexpr int kWidth = 8;
  constexpr std::int64_t kMostHeldElements = 64;
  if (kernel.prologue.empty()) return std::nullopt;
  const kir::Kernel& rows = kernel.prologue.front();
  const std::int64_t length = rows.reduce_axes.front().extent.value();
  if (length % kWidth != 0 || length > kMostHeldElements * threads) return std::nullopt;

  Schedule schedule{.team = Schedule::Team::row,
                    .lanes = Lanes::along(rows.reduce_axes.front(), kWidth),
                    .lane_extent = length,
                    .item_axes = rows.axes,
                    .holding_team = threads,
                    .held_chunks = static_cast<int>(divide_up(length / kWidth, threads))};
  schedule.chunk_axes = {schedule.lanes.group};
  Prologue prologue(plan);
  prologue.text_ = print_prologue(plan, rows, schedule, prologue.arguments_);
  return prologue;
}

std::unique_ptr<Step> after_prologue(std::shared_ptr<const Step> prologue, std::unique_ptr<Step> product) {
  return std::make_unique<AfterPrologue>(std::move(prologue), std::move(product));
}

}  // namespace gk::gpu::loops
