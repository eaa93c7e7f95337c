#include "targets/cuda/driver.h"

#include <array>
#include <mutex>

#include "base/error.h"
#include "targets/cuda/architectures.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/tensor_map.h"

namespace gk::cuda {
namespace {

using gpu::GraphNode;

/// From this version on, graphs can hold launches that start early.
constexpr int kProgrammaticGraphsVersion = 12030;

void check(Result result, const char* action) { driver_api().check(result, action); }

Handle primary_context() {
  static const Handle context = [] {
    Handle retained = nullptr;
    check(driver_api().cuDevicePrimaryCtxRetain(&retained, driver_api().device), "open");
    return retained;
  }();
  return context;
}

/// Owns a handle. Errors are ignored when it is destroyed, since the driver may have shut down by then.
std::shared_ptr<void> owned(Handle handle, Result (*destroy)(Handle)) {
  return {handle, [destroy](Handle done) {
            const CurrentContext current;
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

void enqueue(const GraphNode& node, Handle stream, bool starts_early) {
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

class CudaEvent final : public gpu::Event {
 public:
  explicit CudaEvent(Handle stream) : stream_(stream) {
    const CurrentContext current;
    Handle event = nullptr;
    check(api_.cuEventCreate(&event, kEventWithoutTiming), "make an event");
    event_ = owned(event, api_.cuEventDestroy_v2);
  }

  void record() override {
    const CurrentContext current;
    check(api_.cuEventRecord(event_.get(), stream_), "record an event");
  }
  void wait() override { check(api_.cuEventSynchronize(event_.get()), "finish its work"); }

 private:
  const DriverApi& api_ = driver_api();
  Handle stream_;
  std::shared_ptr<void> event_;
};

class CudaModule final : public gpu::Module {
 public:
  CudaModule(const std::string& binary, const gpu::Architecture& architecture, Handle stream)
      : architecture_(architecture), stream_(stream) {
    const CurrentContext current;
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
    const CurrentContext current;
    api_.cuStreamSynchronize(stream_);
    api_.cuModuleUnload(module_);
  }

  gpu::Function find(const std::string& entry) override {
    const CurrentContext current;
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
  Handle stream_;
  Handle module_ = nullptr;
};

/// It is captured from a stream, since that is the only way in for library calls.
class CudaGraph final : public gpu::Graph {
 public:
  CudaGraph(std::span<const GraphNode> nodes, Handle capturing_stream, Handle stream) : stream_(stream) {
    const CurrentContext current;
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
    const CurrentContext current;
    check(api_.cuGraphLaunch(executable_.get(), stream_), "launch a graph");
  }

  void update(std::size_t node, const GraphNode& replacement) override {
    const CurrentContext current;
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
      enqueue(node, stream, starts_early);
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
  Handle stream_;
  std::vector<std::vector<Handle>> ends_;  ///< For each node, the driver's nodes that it ends with.
  std::shared_ptr<void> graph_;
  std::shared_ptr<void> executable_;
};

class CudaDriver final : public gpu::Driver {
 public:
  CudaDriver() {
    const CurrentContext current;
    // The queue is a blocking stream, so it is ordered with what callers put on the default one.
    check(api_.cuStreamCreate(&stream_, 0), "make a stream");
    check(api_.cuStreamCreate(&capturing_stream_, kStreamNonBlocking), "make a stream");
  }

  std::string name() const override {
    std::array<char, 256> name{};
    check(api_.cuDeviceGetName(name.data(), name.size() - 1, api_.device), "name itself");
    return name.data();
  }

  std::optional<runtime::PeakRates> peak_rates() const override { return device_peak_rates(); }

  std::byte* allocate(std::size_t bytes) override {
    const CurrentContext current;
    void* memory = nullptr;
    return allocated(api_.cuMemAlloc_v2(&memory, bytes), memory);
  }

  std::byte* allocate_pinned(std::size_t bytes) override {
    const CurrentContext current;
    void* memory = nullptr;
    return allocated(api_.cuMemHostAlloc(&memory, bytes, kHostPortableAndMapped), memory);
  }

  void free(std::byte* memory) override { release(memory, api_.cuMemFree_v2); }
  void free_pinned(std::byte* memory) override { release(memory, api_.cuMemFreeHost); }

  void copy(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    const CurrentContext current;
    check(api_.cuMemcpyAsync(destination, source, bytes, stream_), "copy memory");
  }

  void clear(std::byte* destination, std::size_t bytes) override {
    const CurrentContext current;
    check(api_.cuMemsetD8Async(destination, 0, bytes, stream_), "clear memory");
  }

  std::unique_ptr<gpu::Event> make_event() override { return std::make_unique<CudaEvent>(stream_); }

  void synchronize() override {
    const CurrentContext current;
    check(api_.cuStreamSynchronize(stream_), "finish its work");
  }

  std::unique_ptr<gpu::Module> load(const std::string& binary) override {
    return std::make_unique<CudaModule>(binary, architecture_, stream_);
  }

  gpu::device::TensorMap encode(const gpu::TensorMapLayout& layout) override {
    const CurrentContext current;
    return encode_tensor_map(layout);
  }

  void launch(const GraphNode& node) override {
    const CurrentContext current;
    enqueue(node, stream_, false);
  }

  std::unique_ptr<gpu::Graph> make_graph(std::span<const GraphNode> nodes) override {
    const std::scoped_lock lock(capture_mutex_);
    return std::make_unique<CudaGraph>(nodes, capturing_stream_, stream_);
  }

 private:
  static std::byte* allocated(Result result, void* const& memory) {
    if (result == kOutOfMemory) return nullptr;
    check(result, "allocate memory");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory, Result (*free_memory)(void*)) {
    const CurrentContext current;
    api_.cuStreamSynchronize(stream_);
    free_memory(memory);
  }

  const DriverApi& api_ = driver_api();
  gpu::Architecture architecture_ = device_architecture();
  Handle stream_ = nullptr;
  Handle capturing_stream_ = nullptr;
  std::mutex capture_mutex_;
};

}  // namespace

CurrentContext::CurrentContext() { driver_api().cuCtxPushCurrent_v2(primary_context()); }

CurrentContext::~CurrentContext() {
  Handle popped = nullptr;
  driver_api().cuCtxPopCurrent_v2(&popped);
}

gpu::Driver& open_driver() {
  // Never destroyed: static objects of the caller's may hold device memory until the very end.
  static auto* const driver = new CudaDriver();
  return *driver;
}

}  // namespace gk::cuda
