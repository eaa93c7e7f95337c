#include "targets/gpu/memory.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <deque>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"

namespace gk::gpu {
namespace {

constexpr std::size_t kMebibyte = std::size_t{1} << 20;
constexpr std::size_t kPieceBytes = 2 * kMebibyte;  ///< Of a copy, for one core.

/// All work is in one queue, so a freed block can be handed out again at once.
class Pool {
 public:
  struct Block {
    std::byte* address = nullptr;
    std::size_t bytes = 0;
  };

  explicit Pool(std::shared_ptr<Driver> driver) : driver_(std::move(driver)) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool() { trim(0, 0); }

  Block take(std::size_t wanted) {
    const std::scoped_lock lock(mutex_);
    const std::size_t bytes = driver_->allocates_slowly() ? size_class(wanted) : wanted;
    const auto kept = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Block& block) {
      return block.bytes >= bytes && block.bytes - bytes <= bytes / 8;
    });
    if (kept != idle_.rend()) {
      const Block block = *kept;
      idle_.erase(std::next(kept).base());
      idle_bytes_ -= block.bytes;
      return block;
    }
    std::byte* address = driver_->allocate(bytes);
    if (address == nullptr) {
      trim(0, 0);
      address = driver_->allocate(bytes);
    }
    if (address == nullptr) {
      fail(ErrorKind::out_of_memory,
           "{} has no room for {} more bytes. Use smaller inputs or half precision, or free the memory that "
           "other programs hold.",
           driver_->name(), wanted);
    }
    return {address, bytes};
  }

  void give_back(Block block) {
    if (!driver_->allocates_slowly()) return driver_->free(block.address);
    const std::scoped_lock lock(mutex_);
    idle_.push_back(block);
    idle_bytes_ += block.bytes;
    trim(std::max(kMostIdleBytes, block.bytes), kMostIdleBlocks);
  }

 private:
  static constexpr std::size_t kMostIdleBytes = 1024 * kMebibyte;
  static constexpr std::size_t kMostIdleBlocks = 1024;

  /// Eight classes for each doubling, and then whole pages.
  static std::size_t size_class(std::size_t bytes) {
    return round_up(std::max<std::size_t>(bytes, 1),
                    std::clamp<std::size_t>(std::bit_floor(bytes) / 8, 512, 2 * kMebibyte));
  }

  void trim(std::size_t bytes, std::size_t blocks) {
    for (; idle_bytes_ > bytes || idle_.size() > blocks; idle_.pop_front()) {
      driver_->free(idle_.front().address);
      idle_bytes_ -= idle_.front().bytes;
    }
  }

  std::shared_ptr<Driver> driver_;
  std::mutex mutex_;
  std::deque<Block> idle_;  ///< Oldest first.
  std::size_t idle_bytes_ = 0;
};

/// One core cannot keep up with the bus, least of all while it faults in a mapped file.
void copy_on_all_cores(std::byte* destination, const std::byte* source, std::size_t bytes) {
  if (bytes <= kPieceBytes) {
    std::memcpy(destination, source, bytes);
    return;
  }
  parallel_for(divide_up(bytes, kPieceBytes), [&](std::size_t piece) {
    const std::size_t start = piece * kPieceBytes;
    std::memcpy(destination + start, source + start, std::min(kPieceBytes, bytes - start));
  });
}

class GpuDevice final : public runtime::Device {
 public:
  explicit GpuDevice(std::shared_ptr<Driver> driver)
      : driver_(std::move(driver)), pool_(std::make_shared<Pool>(driver_)) {}

  std::string name() const override { return driver_->name(); }
  runtime::DeviceId id() const override { return driver_->id(); }
  bool is_host() const override { return false; }
  std::optional<runtime::PeakRates> peak_rates() const override { return driver_->peak_rates(); }

  runtime::Memory allocate(std::size_t bytes) override {
    const Pool::Block block = pool_->take(bytes);
    return {block.address, [pool = pool_, block](std::byte*) { pool->give_back(block); }};
  }

  runtime::Memory allocate_shared(std::size_t bytes) override {
    runtime::Memory memory = allocate_pinned(std::max<std::size_t>(bytes, 1));
    std::memset(memory.get(), 0, bytes);
    return memory;
  }

  void upload(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    const std::scoped_lock lock(staging_mutex_);
    for (std::size_t done = 0; done < bytes;) {
      const std::size_t piece = std::min(bytes - done, kStageBytes);
      std::byte* staged = reserve(piece);
      copy_on_all_cores(staged, source + done, piece);
      driver_->copy(destination + done, staged, piece);
      done += piece;
    }
  }

  void download(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    // The driver's own staging is as fast until one core cannot keep up.
    if (bytes <= kPieceBytes) {
      copy(destination, source, bytes);
      return synchronize();
    }
    const std::scoped_lock lock(staging_mutex_);
    for (std::size_t done = 0; done < bytes; done += kStageBytes) {
      const std::size_t piece = std::min(bytes - done, kStageBytes);
      std::byte* staged = reserve(piece);
      driver_->copy(staged, source + done, piece);
      synchronize();
      copy_on_all_cores(destination + done, staged, piece);
    }
  }

  std::function<void(std::byte*)> start_download(const std::byte* source, std::size_t bytes) override {
    std::shared_ptr<Landing> landing = take_landing(bytes);
    copy(landing->memory.get(), source, bytes);
    landing->arrived->record();
    return [landing = std::move(landing), bytes](std::byte* destination) {
      landing->arrived->wait();
      copy_on_all_cores(destination, landing->memory.get(), bytes);
    };
  }

  void copy(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    if (bytes != 0) driver_->copy(destination, source, bytes);
  }

  void synchronize() override { driver_->synchronize(); }
  void enqueue(const std::function<void(void*)>& work) override { driver_->enqueue(work); }

 private:
  static constexpr std::size_t kStageBytes = 16 * kMebibyte;

  /// The host fills one stage while the device drains the other.
  struct Stage {
    runtime::Memory memory;
    std::unique_ptr<Event> drained;
    std::size_t used = 0;
  };

  /// Where a download arrives.
  struct Landing {
    runtime::Memory memory;
    std::size_t bytes = 0;
    std::unique_ptr<Event> arrived;
  };

  /// Pinning memory is slow and freeing it waits for the device, so a few small blocks are kept.
  std::shared_ptr<Landing> take_landing(std::size_t bytes) {
    constexpr std::size_t kMostKept = 16;
    const std::scoped_lock lock(staging_mutex_);
    for (const auto& kept : landings_) {
      if (kept.use_count() == 1 && kept->bytes >= bytes) return kept;
    }
    const std::size_t size = std::bit_ceil(std::max<std::size_t>(bytes, 4096));
    auto landing = std::make_shared<Landing>(allocate_pinned(size), size, driver_->make_event());
    if (size <= kStageBytes) landings_.push_back(landing);
    if (landings_.size() > kMostKept) landings_.pop_front();
    return landing;
  }

  runtime::Memory allocate_pinned(std::size_t bytes) {
    std::byte* address = driver_->allocate_pinned(bytes);
    if (address == nullptr)
      fail(ErrorKind::out_of_memory, "There is no room for {} bytes of pinned host memory.", bytes);
    return {address, [driver = driver_](std::byte* memory) { driver->free_pinned(memory); }};
  }

  std::byte* reserve(std::size_t bytes) {
    if (stages_[0].used + bytes > kStageBytes) {
      stages_[0].drained->record();
      std::swap(stages_[0], stages_[1]);
      if (stages_[0].drained) stages_[0].drained->wait();
      stages_[0].used = 0;
    }
    Stage& stage = stages_[0];
    if (!stage.memory) stage = {allocate_pinned(kStageBytes), driver_->make_event()};
    return stage.memory.get() + std::exchange(stage.used, stage.used + round_up(bytes, 256));
  }

  std::shared_ptr<Driver> driver_;
  std::shared_ptr<Pool> pool_;
  std::mutex staging_mutex_;
  std::array<Stage, 2> stages_;
  std::deque<std::shared_ptr<Landing>> landings_;
};

}  // namespace

std::unique_ptr<runtime::Device> make_device(std::shared_ptr<Driver> driver) {
  return std::make_unique<GpuDevice>(std::move(driver));
}

}  // namespace gk::gpu
