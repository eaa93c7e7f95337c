#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <string>
#include <thread>

namespace gk::driver {

/// While it lives, a terminal on stderr shows what is being done and for how long. Short work shows nothing,
/// and so does a Progress inside another.
class Progress {
 public:
  /// With a `total`, it also shows how many steps of that are done.
  explicit Progress(std::string activity, std::size_t total = 0);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void advance() { done_.fetch_add(1, std::memory_order_relaxed); }

 private:
  void draw_until_ended();

  std::string activity_;
  std::size_t total_;
  std::atomic<std::size_t> done_ = 0;
  bool ended_ = false;
  std::condition_variable wake_;
  std::thread painter_;
};

}  // namespace gk::driver
