#include "targets/cpu/threads.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"

namespace gk::cpu {
namespace {

/// Longer than the gaps between the kernels of a run, so that only its first one has to wake the workers.
constexpr std::chrono::microseconds kSpinTime{500};

thread_local TeamLauncher borrowed_team = nullptr;

/// Waits until `done` holds for the counter: spinning at first, then asleep. Yielding instead would hand a
/// whole time slice to any other busy process.
template <class Condition>
int await(const std::atomic<int>& counter, const Condition& done) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point deadline;
  for (unsigned spin = 0;; ++spin) {
    const int value = counter;
    if (done(value)) return value;
    if (spin == 0) deadline = Clock::now() + kSpinTime;
    if (spin % 64 == 63 && Clock::now() > deadline) counter.wait(value);
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
}

/// The tasks of one parallel loop, as a range for each thread.
class Job {
 public:
  Job() : shares_(thread_count()) {}

  void start(std::int64_t count, TaskRef task) {
    task_ = task;
    failed_ = false;
    const auto threads = static_cast<std::int64_t>(shares_.size());
    for (std::int64_t thread = 0; thread < threads; ++thread) {
      shares_[thread].next.store(count * thread / threads, std::memory_order_relaxed);
      shares_[thread].end = count * (thread + 1) / threads;
    }
  }

  /// Does this thread's share, then helps with the others.
  void work(std::size_t thread) noexcept {
    try {
      for (std::size_t step = 0; step < shares_.size(); ++step) {
        drain(shares_[(thread + step) % shares_.size()]);
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  std::exception_ptr take_failure() { return std::exchange(failure_, nullptr); }

 private:
  struct alignas(64) Share {
    std::atomic<std::int64_t> next;
    std::int64_t end;
  };

  void drain(Share& share) const {
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const std::int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
      if (index < share.end) task_.call(task_.callable, index);
    }
  }

  std::vector<Share> shares_;
  TaskRef task_{};
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

/// The caller waits only for workers that joined its job, so one that the system has put aside costs nothing.
class Pool {
 public:
  /// It is never destroyed, since its threads last as long as the process. A forked child makes its own.
  static Pool& instance() {
    static std::atomic<Pool*> current = nullptr;
    [[maybe_unused]] static const int hook = pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
    Pool* pool = current.load();
    if (pool != nullptr) return *pool;
    auto fresh = std::make_unique<Pool>();
    return current.compare_exchange_strong(pool, fresh.get()) ? *fresh.release() : *pool;
  }

  bool try_run(std::int64_t count, TaskRef task) {
    if (taken_.exchange(true)) return false;
    job_.start(count, task);
    if (borrowed_team != nullptr) {
      run_on_team();
    } else {
      run_on_workers();
    }
    const std::exception_ptr failure = job_.take_failure();
    taken_ = false;
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  void run_on_team() {
    joined_ = 1;
    caller_ = std::this_thread::get_id();
    const auto work = [](void* argument) {
      Pool& pool = *static_cast<Pool*>(argument);
      pool.job_.work(std::this_thread::get_id() == pool.caller_ ? 0 : pool.joined_++);
    };
    borrowed_team(work, this, 0, 0);
  }

  void run_on_workers() {
    if (!std::exchange(started_, true)) start_workers();
    open_ = true;
    ++generation_;
    generation_.notify_all();
    job_.work(0);
    open_ = false;
    await(working_, [](int workers) { return workers == 0; });
  }

  void start_workers() {
    for (int thread = 1; thread < thread_count(); ++thread) {
      try {
        std::thread([this, thread] { serve(thread); }).detach();
      } catch (const std::system_error&) {
        return;  // The threads that did start take over the other shares.
      }
    }
  }

  [[noreturn]] void serve(int thread) {
    for (int seen = 0;;) {
      seen = await(generation_, [&](int generation) { return generation != seen; });
      ++working_;
      if (open_) job_.work(thread);
      if (--working_ == 0) working_.notify_one();
    }
  }

  Job job_;
  std::atomic<bool> taken_ = false;
  bool started_ = false;
  std::thread::id caller_;
  std::atomic<std::size_t> joined_ = 0;
  alignas(64) std::atomic<int> generation_ = 0;
  std::atomic<bool> open_ = false;
  alignas(64) std::atomic<int> working_ = 0;
};

}  // namespace

int thread_count() {
  static const int count = core_count();
  return count;
}

void run_tasks(std::int64_t count, TaskRef task) {
  if (count > 1 && thread_count() > 1 && Pool::instance().try_run(count, task)) return;
  for (std::int64_t index = 0; index < count; ++index) task.call(task.callable, index);
}

BorrowedTeam::BorrowedTeam(TeamLauncher launcher) : previous_(std::exchange(borrowed_team, launcher)) {}
BorrowedTeam::~BorrowedTeam() { borrowed_team = previous_; }

std::shared_ptr<std::byte> allocate_aligned(std::size_t bytes) {
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  const bool large = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? kHugePage : 256, std::max<std::size_t>(bytes, 1)) != 0) {
    fail(ErrorKind::out_of_memory, "cannot allocate {} bytes of host memory", bytes);
  }
#ifdef MADV_HUGEPAGE
  if (large) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return {static_cast<std::byte*>(memory), [](std::byte* address) { std::free(address); }};
}

void Workspace::grow(std::size_t bytes) {
  memory_ = allocate_aligned(bytes);
  bytes_ = bytes;
}

}  // namespace gk::cpu
