#include "emulator/block.h"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <boost/context/fiber.hpp>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "emulator/matrix_instructions.h"

namespace gk::emulator {
namespace {

namespace context = boost::context;

constexpr int kMaxThreads = 1024;
constexpr int kMaxWarpSize = 64;
constexpr std::size_t kStackBytes = std::size_t{256} * 1024;

/// Gives each thread of a block the same stack every time.
struct Stack {
  int thread;

  context::stack_context allocate() const {
    static auto* const all =
        static_cast<std::byte*>(::mmap(nullptr, kMaxThreads * kStackBytes, PROT_READ | PROT_WRITE,
                                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    context::stack_context stack;
    // Staggered, or the tops of all stacks would compete for one set of the cache.
    stack.size = kStackBytes - static_cast<std::size_t>(thread) % 64 * 256;
    stack.sp = all + thread * kStackBytes + stack.size;
    return stack;
  }
  static void deallocate(context::stack_context& /*stack*/) {}
};

std::vector<float> all_halves(DType type) {
  std::vector<float> values;
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    values.push_back(static_cast<float>(load_double(type, reinterpret_cast<const std::byte*>(&bits))));
  }
  return values;
}

Position position_in(const gpu::Dim3& size, std::int64_t number) {
  return {static_cast<unsigned>(number % size.x), static_cast<unsigned>(number / size.x % size.y),
          static_cast<unsigned>(number / size.x / size.y)};
}

Position size_of(const gpu::Dim3& size) {
  return {static_cast<unsigned>(size.x), static_cast<unsigned>(size.y), static_cast<unsigned>(size.z)};
}

using Allocation = std::unique_ptr<unsigned char, decltype(&std::free)>;

/// Exactly this many bytes, so that the sanitizer sees an access past them.
Allocation allocate_aligned(std::size_t bytes) {
  void* memory = nullptr;
  GK_ASSERT(::posix_memalign(&memory, 1024, bytes) == 0);
  return {static_cast<unsigned char*>(memory), &std::free};
}

struct Barrier {
  int arrived = 0;
  unsigned round = 0;
  std::array<bool, 2> flags{};  ///< Of even and odd rounds.
};

struct Warp {
  Barrier barrier;
  int running = 0;
  std::array<std::array<Offer, kMaxWarpSize>, 2> offers{};
};

struct Copy {
  void* destination;
  const void* source;
  int bytes;
  int group;
};

struct Thread {
  Position position{};
  context::fiber fibre;
  context::fiber scheduler;
  Barrier* barrier = nullptr;    ///< What it waits at,
  unsigned round = 0;            ///< for this round to end,
  int expected = 0;              ///< which takes this many threads, or else
  const int* running = nullptr;  ///< all of these.
  std::vector<Copy> copies;
  int committed = 0;
};

class Block final : public Machine {
 public:
  /// `room` is the shared memory that the kernel may declare.
  Block(const Entry& entry, const gpu::Launch& launch, const void* params, std::int64_t room)
      : entry_(entry),
        params_(params),
        threads_(launch.block.count()),
        warps_(gpu::divide_up(launch.block.count(), entry.warp_size)),
        room_(room) {
    warp_size = entry.warp_size;
    block_size = size_of(launch.block);
    grid_size = size_of(launch.grid);
    for (std::size_t i = 0; i < threads_.size(); ++i) threads_[i].position = position_in(launch.block, i);
  }

  void run() {
    declared_.reset();
    running_ = static_cast<int>(threads_.size());
    for (int i = 0; i < running_; ++i) start(i);
    while (running_ > 0) {
      bool progress = false;
      // Odd blocks take their warps in the other order, to show races in both directions.
      for (std::size_t i = 0; i < warps_.size(); ++i) {
        while (advance_warp(block.x % 2 == 0 ? i : warps_.size() - 1 - i)) progress = true;
      }
      if (!progress)
        fail(ErrorKind::device, "The threads of block ({}, {}, {}) wait for each other for ever.", block.x,
             block.y, block.z);
    }
  }

  bool barrier(int number, int threads, bool flag) override {
    return wait(barriers_.at(number), threads, running_, flag);
  }

  const Offer* exchange(const Offer& offer) override {
    Warp& warp = warps_[current_ / warp_size];
    auto& offers = warp.offers[warp.barrier.round % 2];
    offers[lane] = offer;
    wait(warp.barrier, 0, warp.running, false);
    return offers.data();
  }

  void multiply(MatrixInstruction instruction, float* c, const Offer& fragments, bool is_bf16) override {
    add_products(instruction, {exchange(fragments), static_cast<std::size_t>(warp_size)}, lane,
                 halves(is_bf16).data(), c);
  }

  unsigned char* declare_shared_memory(int bytes) override {
    if (!declared_) {
      declared_bytes_ = bytes;
      declared_ = allocate_aligned(bytes);
      std::memset(declared_.get(), 0xff, bytes);
    }
    GK_ASSERT(bytes == declared_bytes_ && bytes <= room_);
    return declared_.get();
  }

  void start_copy(void* destination, const void* source, int bytes) override {
    std::memset(destination, 0xff, bytes);
    threads_[current_].copies.push_back({destination, source, bytes, threads_[current_].committed});
  }
  void commit_copies() override { ++threads_[current_].committed; }
  void wait_for_copies(int pending) override {
    Thread& self = threads_[current_];
    std::erase_if(self.copies, [&](const Copy& copy) {
      if (copy.group >= self.committed - pending) return false;
      constexpr std::array<std::byte, 16> kZeros{};
      std::memcpy(copy.destination, copy.source != nullptr ? copy.source : kZeros.data(), copy.bytes);
      return true;
    });
  }

  float from_half(unsigned short bits, bool is_bf16) const override { return halves(is_bf16)[bits]; }
  unsigned short to_half(float value, bool is_bf16) const override {
    unsigned short bits = 0;
    store_double(is_bf16 ? DType::bf16 : DType::f16, reinterpret_cast<std::byte*>(&bits), value);
    return bits;
  }
  unsigned long long nanoseconds() const override {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

 private:
  static const std::vector<float>& halves(bool is_bf16) {
    static const std::array<std::vector<float>, 2> tables = {all_halves(DType::f16), all_halves(DType::bf16)};
    return tables[static_cast<std::size_t>(is_bf16)];
  }

  void start(int number) {
    Thread& self = threads_[number];
    self.copies.clear();
    ++warps_[number / warp_size].running;
    self.fibre =
        context::fiber(std::allocator_arg, Stack{number}, [this, &self, number](context::fiber&& scheduler) {
          self.scheduler = std::move(scheduler);
          entry_.run(*this, params_);
          --running_;
          --warps_[number / warp_size].running;
          return std::move(self.scheduler);
        });
  }

  bool wait(Barrier& barrier, int expected, const int& running, bool flag) {
    Thread& self = threads_[current_];
    bool& any = barrier.flags[barrier.round % 2];
    any = flag || (any && barrier.arrived > 0);
    ++barrier.arrived;
    self.barrier = &barrier;
    self.round = barrier.round;
    self.expected = expected;
    self.running = &running;
    self.scheduler = std::move(self.scheduler).resume();
    return any;
  }

  static bool is_free(Thread& self) {
    Barrier* barrier = self.barrier;
    if (barrier != nullptr && barrier->round == self.round) {
      if (barrier->arrived < (self.expected != 0 ? self.expected : *self.running)) return false;
      barrier->arrived = 0;
      ++barrier->round;
    }
    self.barrier = nullptr;
    return true;
  }

  /// Runs each free thread of a warp up to its next wait. Returns whether any was free.
  bool advance_warp(std::size_t warp) {
    bool progress = false;
    for (std::size_t i = warp * warp_size; i < std::min((warp + 1) * warp_size, threads_.size()); ++i) {
      Thread& self = threads_[i];
      if (!self.fibre || !is_free(self)) continue;
      current_ = i;
      thread = self.position;
      lane = static_cast<int>(i % warp_size);
      self.fibre = std::move(self.fibre).resume();
      progress = true;
    }
    return progress;
  }

  const Entry& entry_;
  const void* params_;
  std::array<Barrier, 16> barriers_{};
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::int64_t room_;
  Allocation declared_{nullptr, &std::free};
  int declared_bytes_ = 0;
  std::size_t current_ = 0;
  int running_ = 0;
};

}  // namespace

void run_launch(const Entry& entry, const gpu::Launch& launch, std::int64_t most_shared_bytes) {
  static std::mutex mutex;  // There is one set of stacks, and static variables stand for shared memory.
  const std::scoped_lock lock(mutex);
  GK_ASSERT(launch.block.count() <= std::min(entry.max_threads, kMaxThreads));
  GK_ASSERT(launch.cluster.count() == 1 && launch.shared_bytes <= most_shared_bytes);
  GK_ASSERT(launch.parameters.size() >= entry.params_bytes);
  const auto params = allocate_aligned(entry.params_bytes);
  std::memcpy(params.get(), launch.parameters.data(), entry.params_bytes);
  const auto shared = allocate_aligned(launch.shared_bytes);

  Block block(entry, launch, params.get(), most_shared_bytes - launch.shared_bytes);
  block.shared_memory = shared.get();
  for (std::int64_t number = launch.grid.count(); number-- > 0;) {
    std::memset(shared.get(), 0xff, launch.shared_bytes);
    block.block = position_in(launch.grid, number);
    block.run();
  }
  if (launch.starts_early && !block.has_waited)
    fail(ErrorKind::device, "A kernel that starts early never waited for its inputs.");
}

}  // namespace gk::emulator
