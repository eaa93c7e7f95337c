#include "targets/cuda/driver.h"

#include <array>
#include <mutex>

#include "base/error.h"
#include "targets/cuda/architectures.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/tensor_map.h"
#include "targets/gpu/queue.h"

namespace gk::cuda {
namespace {

// Each object here is made while its device's context is current.

using gpu::GraphNode;

/// From this version on, graphs can hold launches that start early.
constexpr int kProgrammaticGraphsVersion = 12030;

void check(Result result, const char* action) { driver_api().check(result, action); }

/// Owns a handle. Errors are ignored when it is destroyed, since the driver may have shut down by then.
std::shared_ptr<void> owned(Handle handle, Result (*destroy)(Handle)) {
  return {handle, [destroy, device = CurrentContext::device()](Handle done) {
            const CurrentContext current(device);
            destroy(done);
          }};
}

LaunchShape shape_of(const gpu::Launch& launch) {
  constexpr std::int64_t kMostBlocksX = 0x7fffffff;
  constexpr std::int64_t kMostBlocksYZ = 65535;
  const gpu::Dim3& grid = launch.grid;
  if (grid.x > kMostBlocksX || grid.y > kMostBlocksYZ || grid.z > kMostBlocksYZ) {
    fail(ErrorKind::unsupported,
         "A kernel needs {} x {} x {} blocks, more than the GPU can launch. Use smaller inputs.", grid.x,
         grid.y, grid.z);
  }
  const auto narrow = [](std::int64_t value) { return static_cast<unsigned>(value); };
  return {{narrow(grid.x), narrow(grid.y), narrow(grid.z)},
          {narrow(launch.block.x), narrow(launch.block.y), narrow(launch.block.z)},
          narrow(launch.shared_bytes)};
}

/// The driver only reads it.
void* parameter_of(const GraphNode& node) { return const_cast<std::byte*>(node.launch.parameters.data()); }

void launch_on(const GraphNode& node, Handle stream, bool starts_early) {
  if (node.call) return node.call(stream);
  std::array<LaunchAttribute, 2> attributes{};
  LaunchConfig config{shape_of(node.launch), stream, attributes.data(), 0};
  if (const gpu::Dim3& cluster = node.launch.cluster; cluster.count() > 1) {
    attributes[config.attribute_count++] = {
        LaunchAttribute::Id::cluster,
        {static_cast<unsigned>(cluster.x), static_cast<unsigned>(cluster.y),
         static_cast<unsigned>(cluster.z)}};
  }
  if (starts_early)
    attributes[config.attribute_count++] = {LaunchAttribute::Id::programmatic_serialization, {1}};
  void* parameter = parameter_of(node);
  check(driver_api().cuLaunchKernelEx(&config, node.function, &parameter, nullptr), "launch a kernel");
}

Handle make_stream(unsigned flags) {
  Handle stream = nullptr;
  check(driver_api().cuStreamCreate(&stream, flags), "make a stream");
  return stream;
}

Handle new_event() {
  Handle event = nullptr;
  check(driver_api().cuEventCreate(&event, kEventWithoutTiming), "make an event");
  return event;
}

gpu::Queue::Marker make_marker() {
  Handle event = new_event();
  return {
      [event](Handle stream) { check(driver_api().cuEventRecord(event, stream), "record an event"); },
      [event](Handle stream) { check(driver_api().cuStreamWaitEvent(stream, event, 0), "order a stream"); }};
}

class CudaEvent final : public gpu::Event {
 public:
  explicit CudaEvent(gpu::Queue& queue) : queue_(queue) {}

  void record() override {
    const CurrentContext current(device_);
    queue_.add([&](Handle stream) { check(api_.cuEventRecord(event_.get(), stream), "record an event"); });
  }
  void wait() override { check(api_.cuEventSynchronize(event_.get()), "finish its work"); }

 private:
  const DriverApi& api_ = driver_api();
  int device_ = CurrentContext::device();
  gpu::Queue& queue_;
  std::shared_ptr<void> event_ = owned(new_event(), api_.cuEventDestroy_v2);
};

/// Waits for all work before something is freed. A device that has failed has none left.
void drain(gpu::Queue& queue) noexcept {
  try {
    driver_api().cuStreamSynchronize(queue.own_stream());
  } catch (const Error&) {
    return;
  }
}

class CudaModule final : public gpu::Module {
 public:
  CudaModule(const std::string& binary, const gpu::Architecture& architecture, gpu::Queue& queue)
      : architecture_(architecture), queue_(queue) {
    const Result result = api_.cuModuleLoadData(&module_, binary.data());
    if (result == kNoBinaryForGpu) {
      fail(ErrorKind::invalid_input,
           "The program was compiled for another architecture than this GPU's, {}. Compile it for that.",
           architecture.name);
    }
    check(result, "load kernels");
  }
  CudaModule(const CudaModule&) = delete;
  CudaModule& operator=(const CudaModule&) = delete;
  ~CudaModule() override {
    const CurrentContext current(device_);
    drain(queue_);
    api_.cuModuleUnload(module_);
  }

  gpu::Function find(const std::string& entry) override {
    const CurrentContext current(device_);
    Handle function = nullptr;
    check(api_.cuModuleGetFunction(&function, module_, entry.c_str()), "load a kernel");
    int static_bytes = 0;
    check(api_.cuFuncGetAttribute(&static_bytes, FunctionAttribute::static_shared_bytes, function),
          "describe a kernel");
    const int dynamic_bytes = static_cast<int>(architecture_.shared_bytes_per_block) - static_bytes;
    check(api_.cuFuncSetAttribute(function, FunctionAttribute::max_dynamic_shared_bytes, dynamic_bytes),
          "give a kernel shared memory");
    // Kernels can share a multiprocessor, and so overlap, only if they divide its memory alike.
    if (architecture_.has_dependent_launch) {
      check(api_.cuFuncSetAttribute(function, FunctionAttribute::shared_percentage, 100),
            "divide shared memory");
    }
    if (architecture_.has_wgmma)
      check(api_.cuFuncSetAttribute(function, FunctionAttribute::large_clusters, 1), "allow large clusters");
    return function;
  }

 private:
  const DriverApi& api_ = driver_api();
  const gpu::Architecture& architecture_;
  int device_ = CurrentContext::device();
  gpu::Queue& queue_;
  Handle module_ = nullptr;
};

/// It is captured from a stream, since that is the only way in for library calls.
class CudaGraph final : public gpu::Graph {
 public:
  CudaGraph(std::span<const GraphNode> nodes, Handle capturing_stream, gpu::Queue& queue) : queue_(queue) {
    check(api_.cuStreamBeginCapture_v2(capturing_stream, kCaptureRelaxed), "begin a graph");
    Handle graph = nullptr;
    try {
      capture(nodes, capturing_stream);
    } catch (...) {
      if (api_.cuStreamEndCapture(capturing_stream, &graph) == 0) api_.cuGraphDestroy(graph);
      throw;
    }
    check(api_.cuStreamEndCapture(capturing_stream, &graph), "end a graph");
    graph_ = owned(graph, api_.cuGraphDestroy);
    Handle executable = nullptr;
    check(api_.cuGraphInstantiateWithFlags(&executable, graph, 0), "prepare a graph");
    executable_ = owned(executable, api_.cuGraphExecDestroy);
  }

  void launch() override {
    const CurrentContext current(device_);
    queue_.add(
        [&](Handle stream) { check(api_.cuGraphLaunch(executable_.get(), stream), "launch a graph"); });
  }

  void update(std::size_t node, const GraphNode& replacement) override {
    const CurrentContext current(device_);
    void* parameter = parameter_of(replacement);
    const KernelNodeParams params{replacement.function, shape_of(replacement.launch), &parameter};
    check(api_.cuGraphExecKernelNodeSetParams_v2(executable_.get(), ends_[node].front(), &params),
          "update a graph");
  }

 private:
  void capture(std::span<const GraphNode> nodes, Handle stream) {
    std::vector<bool> is_followed(nodes.size());
    for (const GraphNode& node : nodes) {
      // A library may end with work that is no kernel, which nothing can overlap.
      bool starts_early = node.launch.starts_early && api_.version >= kProgrammaticGraphsVersion;
      for (const int earlier : node.after) {
        starts_early = starts_early && !nodes[earlier].call;
        is_followed[earlier] = true;
      }
      follow(node.after, stream);
      launch_on(node, stream, starts_early);
      int status = 0;
      const Handle* ends = nullptr;
      std::size_t count = 0;
      check(api_.cuStreamGetCaptureInfo_v2(stream, &status, nullptr, nullptr, &ends, &count),
            "inspect a graph");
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
    if (nodes.size() == 1 && nodes[0] + 1 == ends_.size()) return;
    std::vector<Handle> handles;
    for (const int node : nodes) handles.insert(handles.end(), ends_[node].begin(), ends_[node].end());
    check(api_.cuStreamUpdateCaptureDependencies(stream, handles.data(), handles.size(),
                                                 kSetCaptureDependencies),
          "link a graph");
  }

  const DriverApi& api_ = driver_api();
  int device_ = CurrentContext::device();
  gpu::Queue& queue_;
  std::vector<std::vector<Handle>> ends_;  ///< For each node, the driver's nodes that it ends with.
  std::shared_ptr<void> graph_;
  std::shared_ptr<void> executable_;
};

class CudaDriver final : public gpu::Driver {
 public:
  std::string name() const override {
    std::array<char, 256> name{};
    check(api_.cuDeviceGetName(name.data(), name.size() - 1, api_.device(device_)), "name itself");
    return name.data();
  }

  runtime::DeviceId id() const override { return {runtime::DeviceId::Kind::cuda, device_}; }
  std::optional<runtime::PeakRates> peak_rates() const override { return device_peak_rates(device_); }

  std::byte* allocate(std::size_t bytes) override {
    const CurrentContext current(device_);
    void* memory = nullptr;
    return allocated(api_.cuMemAlloc_v2(&memory, bytes), memory);
  }

  std::byte* allocate_pinned(std::size_t bytes) override {
    const CurrentContext current(device_);
    void* memory = nullptr;
    return allocated(api_.cuMemHostAlloc(&memory, bytes, kHostPortableAndMapped), memory);
  }

  void free(std::byte* memory) override { release(memory, api_.cuMemFree_v2); }
  void free_pinned(std::byte* memory) override { release(memory, api_.cuMemFreeHost); }

  void copy(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    enqueue(
        [&](Handle stream) { check(api_.cuMemcpyAsync(destination, source, bytes, stream), "copy memory"); });
  }

  void clear(std::byte* destination, std::size_t bytes) override {
    enqueue(
        [&](Handle stream) { check(api_.cuMemsetD8Async(destination, 0, bytes, stream), "clear memory"); });
  }

  std::unique_ptr<gpu::Event> make_event() override {
    const CurrentContext current(device_);
    return std::make_unique<CudaEvent>(queue_);
  }

  void synchronize() override {
    const CurrentContext current(device_);
    check(api_.cuStreamSynchronize(queue_.own_stream()), "finish its work");
  }

  void enqueue(const std::function<void(void*)>& work) override {
    const CurrentContext current(device_);
    queue_.add(work);
  }

  std::unique_ptr<gpu::Module> load(const std::string& binary) override {
    const CurrentContext current(device_);
    return std::make_unique<CudaModule>(binary, architecture_, queue_);
  }

  gpu::device::TensorMap encode(const gpu::TensorMapLayout& layout) override {
    const CurrentContext current(device_);
    return encode_tensor_map(layout);
  }

  void launch(const GraphNode& node) override {
    enqueue([&](Handle stream) { launch_on(node, stream, false); });
  }

  std::unique_ptr<gpu::Graph> make_graph(std::span<const GraphNode> nodes) override {
    const std::scoped_lock lock(capture_mutex_);
    const CurrentContext current(device_);
    return std::make_unique<CudaGraph>(nodes, capturing_stream_, queue_);
  }

 private:
  static std::byte* allocated(Result result, void* const& memory) {
    if (result == kOutOfMemory) return nullptr;
    check(result, "allocate memory");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory, Result (*free_memory)(void*)) {
    const CurrentContext current(device_);
    drain(queue_);
    free_memory(memory);
  }

  const DriverApi& api_ = driver_api();
  int device_ = CurrentContext::device();
  gpu::Architecture architecture_ = device_architecture(device_);
  /// Its own stream is a blocking one, so it is ordered with what callers put on the default stream.
  gpu::Queue queue_{make_stream(0), make_marker()};
  Handle capturing_stream_ = make_stream(kStreamNonBlocking);
  std::mutex capture_mutex_;
};

}  // namespace

gpu::Driver& open_driver(int device) {
  const CurrentContext current(device);
  return for_current_device<CudaDriver>([] { return CudaDriver(); });
}

}  // namespace gk::cuda
