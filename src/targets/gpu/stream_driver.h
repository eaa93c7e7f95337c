// The Driver of every vendor whose interface has streams, events, modules and captured graphs.
#pragma once

#include <cstdint>
#include <memory>

#include "targets/gpu/driver.h"

namespace gk::gpu {

using Handle = void*;  ///< A stream, event, module, function, graph or node.

// These have the same values in CUDA and HIP.
inline constexpr int kOutOfMemory = 2;
inline constexpr int kNoBinaryForGpu = 209;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr unsigned kHostPortableAndMapped = 3;
inline constexpr int kCaptureRelaxed = 2;
inline constexpr unsigned kSetCaptureDependencies = 1;

/// The functions that differ only in their names. Each returns a status.
struct StreamCalls {
  int (*allocate)(void**, std::size_t);
  int (*allocate_pinned)(void**, std::size_t, unsigned);
  int (*free)(void*);
  int (*free_pinned)(void*);
  int (*copy)(void*, const void*, std::size_t, Handle);
  int (*fill)(void*, unsigned char, std::size_t, Handle);
  int (*create_stream)(Handle*, unsigned);
  int (*synchronize_stream)(Handle);
  int (*wait_for_event)(Handle, Handle, unsigned);
  int (*create_event)(Handle*, unsigned);
  int (*record_event)(Handle, Handle);
  int (*synchronize_event)(Handle);
  int (*destroy_event)(Handle);
  int (*load_module)(Handle*, const void*);
  int (*unload_module)(Handle);
  int (*find_function)(Handle*, Handle, const char*);
  int (*begin_capture)(Handle, int);
  int (*end_capture)(Handle, Handle*);
  int (*inspect_capture)(Handle, int*, std::uint64_t*, Handle*, const Handle**, std::size_t*);
  /// If it is null, every graph is one chain.
  int (*set_capture_dependencies)(Handle, Handle*, std::size_t, unsigned);
  int (*instantiate)(Handle*, Handle, unsigned long long);
  int (*launch_graph)(Handle, Handle);
  int (*destroy_executable)(Handle);
  int (*destroy_graph)(Handle);
  /// Whether queued launches of an executable graph survive its destruction.
  bool keeps_queued_graphs;
};

struct LaunchShape {
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
};

/// Throws `unsupported` if the grid is longer than `most_blocks`, or too large in its other directions.
LaunchShape shape_of(const Launch& launch, std::int64_t most_blocks = 0x7fffffff);

/// The kernel's one parameter. A driver only reads it.
inline void* parameter_of(const GraphNode& node) {
  return const_cast<std::byte*>(node.launch.parameters.data());
}

/// The rest of a vendor's interface, for one device.
class StreamDevice {
 public:
  virtual ~StreamDevice() = default;
  virtual const StreamCalls& calls() const = 0;
  /// Sends this thread's calls to the device, while the result lives.
  virtual std::shared_ptr<void> enter() const = 0;
  /// Throws, naming the action, unless the status is success.
  virtual void check(int status, const char* action) const = 0;

  virtual const Architecture& architecture() const = 0;
  virtual std::string name() const = 0;
  virtual runtime::DeviceId id() const = 0;
  virtual std::optional<runtime::PeakRates> peak_rates() const { return std::nullopt; }
  virtual double tick_nanoseconds() const { return 1; }

  // These are called inside `enter`.
  virtual void prepare(Function /*function*/) const {}
  virtual void launch(const GraphNode& node, Handle stream, bool starts_early) const = 0;
  virtual void update(Handle executable, Handle node, const GraphNode& replacement) const = 0;
  virtual device::TensorMap encode(const TensorMapLayout& layout) const = 0;
};

std::unique_ptr<Driver> make_stream_driver(std::unique_ptr<const StreamDevice> device);

}  // namespace gk::gpu
