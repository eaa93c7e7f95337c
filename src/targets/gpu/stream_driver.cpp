#include "targets/gpu/stream_driver.h"

#include <mutex>

#include "base/error.h"
#include "targets/gpu/queue.h"

namespace gk::gpu {
namespace {

// Each object here is made inside its device's `enter`.

/// Owns a handle. Errors are ignored when it is destroyed, since the driver may have shut down by then.
std::shared_ptr<void> owned(const StreamDevice& device, Handle handle, int (*destroy)(Handle)) {
  return {handle, [destroy, &device](Handle done) {
            const auto entered = device.enter();
            destroy(done);
          }};
}

Handle make_stream(const StreamDevice& device, unsigned flags) {
  Handle stream = nullptr;
  device.check(device.calls().create_stream(&stream, flags), "make a stream");
  return stream;
}

Handle new_event(const StreamDevice& device) {
  Handle event = nullptr;
  device.check(device.calls().create_event(&event, kEventWithoutTiming), "make an event");
  return event;
}

Queue::Marker make_marker(const StreamDevice& device) {
  Handle event = new_event(device);
  return {[&device, event](Handle stream) {
            device.check(device.calls().record_event(event, stream), "record an event");
          },
          [&device, event](Handle stream) {
            device.check(device.calls().wait_for_event(stream, event, 0), "order a stream");
          }};
}

void launch_on(const StreamDevice& device, const GraphNode& node, Handle stream, bool starts_early) {
  node.call ? node.call(stream) : device.launch(node, stream, starts_early);
}

/// A device and its queue.
class Channel {
 public:
  explicit Channel(const StreamDevice& device) : device(device), calls(device.calls()) {}

  /// `call(stream)` gives a status.
  template <class Call>
  void queue_call(const char* action, const Call& call) {
    const auto entered = device.enter();
    queue.add([&](Handle stream) { device.check(call(stream), action); });
  }

  /// Waits for all work and then frees something. A device that has failed has no work left.
  void release(Handle handle, int (*destroy)(Handle)) noexcept {
    try {
      const auto entered = device.enter();
      calls.synchronize_stream(queue.own_stream());
      destroy(handle);
    } catch (const Error&) {
      return;
    }
  }

  const StreamDevice& device;
  const StreamCalls& calls;
  /// Its own stream is a blocking one, so it is ordered with what callers put on the default stream.
  Queue queue{make_stream(device, 0), make_marker(device)};
};

class StreamEvent final : public Event {
 public:
  explicit StreamEvent(Channel& channel)
      : channel_(channel),
        event_(owned(channel.device, new_event(channel.device), channel.calls.destroy_event)) {}

  void record() override {
    channel_.queue_call("record an event",
                        [&](Handle stream) { return channel_.calls.record_event(event_.get(), stream); });
  }
  void wait() override {
    channel_.device.check(channel_.calls.synchronize_event(event_.get()), "finish its work");
  }

 private:
  Channel& channel_;
  std::shared_ptr<void> event_;
};

class StreamModule final : public Module {
 public:
  StreamModule(Channel& channel, std::string binary) : channel_(channel), binary_(std::move(binary)) {
    const int status = channel.calls.load_module(&module_, binary_.data());
    if (status == kNoBinaryForGpu) {
      fail(ErrorKind::invalid_input,
           "The program was compiled for another architecture than this GPU's, {}. Compile it for that.",
           channel.device.architecture().name);
    }
    channel.device.check(status, "load kernels");
  }
  StreamModule(const StreamModule&) = delete;
  StreamModule& operator=(const StreamModule&) = delete;
  ~StreamModule() override { channel_.release(module_, channel_.calls.unload_module); }

  Function find(const std::string& entry) override {
    const auto entered = channel_.device.enter();
    Function function = nullptr;
    channel_.device.check(channel_.calls.find_function(&function, module_, entry.c_str()), "load a kernel");
    channel_.device.prepare(function);
    return function;
  }

 private:
  Channel& channel_;
  std::string binary_;  ///< HIP goes on pointing into it.
  Handle module_ = nullptr;
};

/// It is captured from a stream, since that is the only way in for library calls.
class StreamGraph final : public Graph {
 public:
  StreamGraph(Channel& channel, std::span<const GraphNode> nodes, Handle capturing_stream)
      : channel_(channel), device_(channel.device), calls_(channel.calls) {
    device_.check(calls_.begin_capture(capturing_stream, kCaptureRelaxed), "begin a graph");
    Handle graph = nullptr;
    try {
      capture(nodes, capturing_stream);
    } catch (...) {
      if (calls_.end_capture(capturing_stream, &graph) == 0) calls_.destroy_graph(graph);
      throw;
    }
    device_.check(calls_.end_capture(capturing_stream, &graph), "end a graph");
    graph_ = owned(device_, graph, calls_.destroy_graph);
    Handle executable = nullptr;
    device_.check(calls_.instantiate(&executable, graph, 0), "prepare a graph");
    if (calls_.keeps_queued_graphs) {
      executable_ = owned(device_, executable, calls_.destroy_executable);
    } else {
      executable_ = {executable,
                     [&channel](Handle done) { channel.release(done, channel.calls.destroy_executable); }};
    }
  }

  void launch() override {
    channel_.queue_call("launch a graph",
                        [&](Handle stream) { return calls_.launch_graph(executable_.get(), stream); });
  }

  void update(std::size_t node, const GraphNode& replacement) override {
    const auto entered = device_.enter();
    device_.update(executable_.get(), ends_[node].front(), replacement);
  }

 private:
  void capture(std::span<const GraphNode> nodes, Handle stream) {
    std::vector<bool> is_followed(nodes.size());
    for (const GraphNode& node : nodes) {
      // A library may end with work that is no kernel, which nothing can overlap.
      bool starts_early = node.launch.starts_early;
      for (const int earlier : node.after) {
        starts_early = starts_early && !nodes[earlier].call;
        is_followed[earlier] = true;
      }
      follow(node.after, stream);
      launch_on(device_, node, stream, starts_early);
      int status = 0;
      std::uint64_t id = 0;
      Handle graph = nullptr;
      const Handle* ends = nullptr;
      std::size_t count = 0;
      device_.check(calls_.inspect_capture(stream, &status, &id, &graph, &ends, &count), "inspect a graph");
      ends_.emplace_back(ends, ends + count);
    }
    // A capture ends only once the stream depends on all of it.
    std::vector<int> loose;
    for (int i = 0; i < nodes.size(); ++i) {
      if (!is_followed[i]) loose.push_back(i);
    }
    follow(loose, stream);
  }

  void follow(const std::vector<int>& nodes, Handle stream) {
    if (calls_.set_capture_dependencies == nullptr || (nodes.size() == 1 && nodes[0] + 1 == ends_.size()))
      return;
    std::vector<Handle> handles;
    for (const int node : nodes) handles.insert(handles.end(), ends_[node].begin(), ends_[node].end());
    device_.check(
        calls_.set_capture_dependencies(stream, handles.data(), handles.size(), kSetCaptureDependencies),
        "link a graph");
  }

  Channel& channel_;
  const StreamDevice& device_;
  const StreamCalls& calls_;
  std::vector<std::vector<Handle>> ends_;  ///< For each node, the driver's nodes that it ends with.
  std::shared_ptr<void> graph_;
  std::shared_ptr<void> executable_;
};

class StreamDriver final : public Driver {
 public:
  explicit StreamDriver(std::unique_ptr<const StreamDevice> device) : device_(std::move(device)) {}

  std::string name() const override { return device_->name(); }
  runtime::DeviceId id() const override { return device_->id(); }
  std::optional<runtime::PeakRates> peak_rates() const override { return device_->peak_rates(); }
  double tick_nanoseconds() const override { return device_->tick_nanoseconds(); }

  std::byte* allocate(std::size_t bytes) override {
    return allocated([&](void** memory) { return calls_.allocate(memory, bytes); });
  }
  std::byte* allocate_pinned(std::size_t bytes) override {
    return allocated(
        [&](void** memory) { return calls_.allocate_pinned(memory, bytes, kHostPortableAndMapped); });
  }
  void free(std::byte* memory) override { channel_.release(memory, calls_.free); }
  void free_pinned(std::byte* memory) override { channel_.release(memory, calls_.free_pinned); }

  void copy(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    channel_.queue_call("copy memory",
                        [&](Handle stream) { return calls_.copy(destination, source, bytes, stream); });
  }

  void clear(std::byte* destination, std::size_t bytes) override {
    channel_.queue_call("clear memory",
                        [&](Handle stream) { return calls_.fill(destination, 0, bytes, stream); });
  }

  std::unique_ptr<Event> make_event() override {
    const auto entered = device_->enter();
    return std::make_unique<StreamEvent>(channel_);
  }

  void synchronize() override {
    const auto entered = device_->enter();
    device_->check(calls_.synchronize_stream(channel_.queue.own_stream()), "finish its work");
  }

  void enqueue(const std::function<void(void*)>& work) override {
    const auto entered = device_->enter();
    channel_.queue.add(work);
  }

  std::unique_ptr<Module> load(const std::string& binary) override {
    const auto entered = device_->enter();
    return std::make_unique<StreamModule>(channel_, binary);
  }

  device::TensorMap encode(const TensorMapLayout& layout) override {
    const auto entered = device_->enter();
    return device_->encode(layout);
  }

  void launch(const GraphNode& node) override {
    enqueue([&](Handle stream) { launch_on(*device_, node, stream, false); });
  }

  std::unique_ptr<Graph> make_graph(std::span<const GraphNode> nodes) override {
    const std::scoped_lock lock(capture_mutex_);
    const auto entered = device_->enter();
    return std::make_unique<StreamGraph>(channel_, nodes, capturing_stream_);
  }

 private:
  template <class Call>
  std::byte* allocated(const Call& call) const {
    const auto entered = device_->enter();
    void* memory = nullptr;
    const int status = call(&memory);
    if (status == kOutOfMemory) return nullptr;
    device_->check(status, "allocate memory");
    return static_cast<std::byte*>(memory);
  }

  std::unique_ptr<const StreamDevice> device_;
  const StreamCalls& calls_ = device_->calls();
  Channel channel_{*device_};
  Handle capturing_stream_ = make_stream(*device_, kStreamNonBlocking);
  std::mutex capture_mutex_;
};

}  // namespace

LaunchShape shape_of(const Launch& launch, std::int64_t most_blocks) {
  constexpr std::int64_t kMostBlocksYZ = 65535;
  const Dim3& grid = launch.grid;
  if (grid.x > most_blocks || grid.y > kMostBlocksYZ || grid.z > kMostBlocksYZ) {
    fail(ErrorKind::unsupported,
         "A kernel needs {} x {} x {} blocks, more than the GPU can launch. Use smaller inputs.", grid.x,
         grid.y, grid.z);
  }
  const auto narrow = [](std::int64_t value) { return static_cast<unsigned>(value); };
  return {{narrow(grid.x), narrow(grid.y), narrow(grid.z)},
          {narrow(launch.block.x), narrow(launch.block.y), narrow(launch.block.z)},
          narrow(launch.shared_bytes)};
}

std::unique_ptr<Driver> make_stream_driver(std::unique_ptr<const StreamDevice> device) {
  const auto entered = device->enter();
  return std::make_unique<StreamDriver>(std::move(device));
}

}  // namespace gk::gpu
