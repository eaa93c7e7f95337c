// What a GPU vendor provides. Everything above this is shared.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "targets/gpu/compiler.h"
#include "targets/gpu/step.h"

namespace gk::gpu {

/// A kernel's entry point, valid while its Module lives.
using Function = void*;

class Module {
 public:
  virtual ~Module() = default;
  virtual Function find(const std::string& entry) = 0;
};

/// A point in the queue.
class Event {
 public:
  virtual ~Event() = default;
  virtual void record() = 0;
  /// Returns once the work queued before the last `record`, if any, is done.
  virtual void wait() = 0;
};

/// A launch, or else a call into a library.
struct GraphNode {
  Function function = nullptr;
  Launch launch;
  std::function<void(void* stream)> call;
  std::vector<int> after;  ///< The earlier nodes that it depends on.
};

class Graph {
 public:
  virtual ~Graph() = default;
  virtual void launch() = 0;
  /// Gives a launch other parameters, sizes or shared memory for later runs. Queued ones are not affected.
  virtual void update(std::size_t node, const GraphNode& replacement) = 0;
};

/// An open device and its one queue (see queue.h). Any thread may call it.
class Driver {
 public:
  virtual ~Driver() = default;
  virtual std::string name() const = 0;
  virtual runtime::DeviceId id() const { return {runtime::DeviceId::Kind::cuda, 0}; }
  virtual std::optional<runtime::PeakRates> peak_rates() const { return std::nullopt; }
  /// The period of the clock that kernels read.
  virtual double tick_nanoseconds() const { return 1; }

  /// Null if there is no room.
  virtual std::byte* allocate(std::size_t bytes) = 0;
  /// Host memory that the device reaches at the same address. Null if there is no room.
  virtual std::byte* allocate_pinned(std::size_t bytes) = 0;
  /// These wait for queued work, and never throw.
  virtual void free(std::byte* memory) = 0;
  virtual void free_pinned(std::byte* memory) = 0;
  /// Whether allocating is slow enough that freed memory should be kept for reuse.
  virtual bool allocates_slowly() const { return true; }

  /// Queues a copy between any two kinds of memory.
  virtual void copy(std::byte* destination, const std::byte* source, std::size_t bytes) = 0;
  virtual void clear(std::byte* destination, std::size_t bytes) = 0;
  virtual std::unique_ptr<Event> make_event() = 0;
  virtual void synchronize() = 0;
  /// As runtime::Device::enqueue.
  virtual void enqueue(const std::function<void(void* stream)>& work) { work(nullptr); }

  virtual std::unique_ptr<Module> load(const std::string& binary) = 0;
  virtual device::TensorMap encode(const TensorMapLayout& layout) = 0;
  /// Queues one node, after all earlier work has ended.
  virtual void launch(const GraphNode& node) = 0;
  virtual std::unique_ptr<Graph> make_graph(std::span<const GraphNode> nodes) = 0;
};

/// Opens each part on first use, or throws an error that says what is missing.
class Platform {
 public:
  virtual ~Platform() = default;
  virtual const Architecture& architecture() = 0;
  virtual const Compiler& compiler() = 0;
  virtual Driver& driver() = 0;
  /// The kernel on the vendor's libraries, or null. The Step has no choices at sizes that they cannot serve.
  virtual std::unique_ptr<Step> make_library_step(Context& /*context*/, const kir::Kernel& /*kernel*/) {
    return nullptr;
  }
};

}  // namespace gk::gpu
