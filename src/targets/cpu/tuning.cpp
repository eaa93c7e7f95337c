#include "targets/cpu/tuning.h"

#include <algorithm>
#include <atomic>
#include <chrono>

namespace gk::cpu {
namespace {

class TunedStep final : public Step {
 public:
  explicit TunedStep(std::vector<std::unique_ptr<Step>> candidates) : candidates_(std::move(candidates)) {}

  std::string describe() const override {
    const Step* const chosen = chosen_;
    return chosen != nullptr ? chosen->describe() : "not tuned yet";
  }

  std::size_t scratch_bytes() const override {
    std::size_t bytes = 0;
    for (const auto& candidate : candidates_) bytes = std::max(bytes, candidate->scratch_bytes());
    return bytes;
  }

  void prepare(Buffers buffers, WeightCache& weights) override {
    for (const auto& candidate : candidates_) candidate->prepare(buffers, weights);
  }

  void run(Buffers buffers, std::byte* scratch) const override {
    if (chosen_ == nullptr) chosen_ = race(buffers, scratch);
    chosen_.load()->run(buffers, scratch);
  }

 private:
  const Step* race(Buffers buffers, std::byte* scratch) const {
    using Clock = std::chrono::steady_clock;
    constexpr int kRounds = 4;
    const Step* winner = nullptr;
    auto record = Clock::duration::max();
    for (int round = 0; round < kRounds; ++round) {
      for (const auto& candidate : candidates_) {
        const Clock::time_point start = Clock::now();
        candidate->run(buffers, scratch);
        if (const auto time = Clock::now() - start; time < record) {
          record = time;
          winner = candidate.get();
        }
      }
    }
    return winner;
  }

  std::vector<std::unique_ptr<Step>> candidates_;
  mutable std::atomic<const Step*> chosen_ = nullptr;
};

}  // namespace

std::unique_ptr<Step> fastest_of(std::vector<std::unique_ptr<Step>> candidates) {
  if (candidates.size() == 1) return std::move(candidates.front());
  return std::make_unique<TunedStep>(std::move(candidates));
}

}  // namespace gk::cpu
