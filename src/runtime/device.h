// Memory and ordering on a device, whoever makes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace gk::runtime {

/// Device memory, freed with its last owner once queued work is done with it.
using Memory = std::shared_ptr<std::byte>;

/// What a device could do in a second at its highest clocks. A multiply-add is two operations.
struct PeakRates {
  double memory_bytes = 0;
  double half_operations = 0;  ///< In matrix products of half-precision operands.
  double float_operations = 0;
};

struct DeviceId {
  enum class Kind : std::uint8_t { host, cuda, hip };
  Kind kind = Kind::host;
  int index = 0;  ///< Among the vendor's visible devices.
  bool operator==(const DeviceId&) const = default;
};

/// All work goes through one queue, in order. Every member may be called from any thread.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;
  virtual DeviceId id() const { return {}; }
  /// Whether kernels use ordinary host addresses, so that nothing needs uploading.
  virtual bool is_host() const = 0;
  virtual std::optional<PeakRates> peak_rates() const { return std::nullopt; }

  /// Aligned to 256 bytes, and not null even for 0 bytes. Throws out_of_memory.
  virtual Memory allocate(std::size_t bytes) = 0;
  /// Zeroed memory that both kernels and the host use at one address.
  virtual Memory allocate_shared(std::size_t bytes) = 0;

  /// `source` may be reused when this returns.
  virtual void upload(std::byte* destination, const std::byte* source, std::size_t bytes) = 0;
  /// Returns when the bytes have arrived.
  virtual void download(std::byte* destination, const std::byte* source, std::size_t bytes) = 0;
  /// Queues a download. The function that it gives waits for that download alone, and writes the bytes.
  virtual std::function<void(std::byte* destination)> start_download(const std::byte* source,
                                                                     std::size_t bytes);
  virtual void copy(std::byte* destination, const std::byte* source, std::size_t bytes) = 0;
  virtual void synchronize() = 0;
  /// Gives others' work a place in the queue: `work` puts it on the stream, which is null on the host.
  virtual void enqueue(const std::function<void(void* stream)>& work) { work(nullptr); }
};

}  // namespace gk::runtime
