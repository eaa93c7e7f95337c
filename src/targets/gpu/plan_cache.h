#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "targets/gpu/library_step.h"

namespace gk::gpu {

/// Planning is slow, and a model's layers repeat their problems.
template <class Problem>
class PlanCache {
 public:
  std::vector<Algorithm> find_or_plan(const Problem& problem,
                                      const std::function<std::vector<Algorithm>()>& plan) {
    const std::scoped_lock lock(mutex_);
    if (const auto known = plans_.find(problem); known != plans_.end()) return known->second;
    if (plans_.size() >= kMostPlans) plans_.clear();
    return plans_[problem] = plan();
  }

 private:
  static constexpr std::size_t kMostPlans = 4096;
  std::mutex mutex_;
  std::map<Problem, std::vector<Algorithm>> plans_;
};

}  // namespace gk::gpu
