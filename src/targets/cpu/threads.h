// The CPU target's threads, and memory that belongs to each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gk::cpu {

/// How many threads share a parallel loop, its caller included. Asking starts none.
int thread_count();

/// A borrowed callable, which unlike std::function never allocates.
struct TaskRef {
  const void* callable;
  void (*call)(const void* callable, std::int64_t index);
};

void run_tasks(std::int64_t count, TaskRef task);

/// Calls `task(0..count-1)` on all cores. Each thread starts on a contiguous share, so neighbouring tasks
/// mostly follow each other in one cache. While the pool serves another caller, this one works alone.
template <class Task>
void parallel(std::int64_t count, const Task& task) {
  run_tasks(count, {&task, [](const void* callable, std::int64_t index) {
                      (*static_cast<const Task*>(callable))(index);
                    }});
}

/// OpenMP's GOMP_parallel.
using TeamLauncher = void (*)(void (*work)(void*), void* argument, unsigned threads, unsigned flags);

/// While it lives, this thread's parallel loops run on OpenMP's threads and the pool sleeps. A plan that
/// calls oneDNN does this, since two sets of spinning threads would fight for the cores.
class BorrowedTeam {
 public:
  explicit BorrowedTeam(TeamLauncher launcher);
  BorrowedTeam(const BorrowedTeam&) = delete;
  BorrowedTeam& operator=(const BorrowedTeam&) = delete;
  ~BorrowedTeam();

 private:
  TeamLauncher previous_;
};

/// Uninitialised memory aligned to 256 bytes, in huge pages if it is large. Throws out_of_memory.
std::shared_ptr<std::byte> allocate_aligned(std::size_t bytes);

/// Working memory that only grows, so a steady run allocates nothing. Declare it thread_local.
class Workspace {
 public:
  /// The contents are lost when it grows.
  template <class T>
  T* get(std::size_t count) {
    if (count * sizeof(T) > bytes_) grow(count * sizeof(T));
    return reinterpret_cast<T*>(memory_.get());
  }

 private:
  void grow(std::size_t bytes);

  std::shared_ptr<std::byte> memory_;
  std::size_t bytes_ = 0;
};

}  // namespace gk::cpu
