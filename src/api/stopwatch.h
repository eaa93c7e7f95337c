#pragma once

#include <chrono>

namespace gk::api {

class Stopwatch {
 public:
  /// The seconds since it was made or last read.
  double lap() {
    const Clock::time_point start = start_;
    start_ = Clock::now();
    return std::chrono::duration<double>(start_ - start).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace gk::api
