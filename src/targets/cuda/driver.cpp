#include "targets/cuda/driver.h"

#include <array>

#include "targets/cuda/architectures.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/tensor_map.h"

namespace gk::cuda {
namespace {

/// From this version on, graphs can hold launches that start early.
constexpr int kProgrammaticGraphsVersion = 12030;

gpu::StreamCalls calls_of(const DriverApi& api) {
  return {.allocate = api.cuMemAlloc_v2,
          .allocate_pinned = api.cuMemHostAlloc,
          .free = api.cuMemFree_v2,
          .free_pinned = api.cuMemFreeHost,
          .copy = api.cuMemcpyAsync,
          .fill = api.cuMemsetD8Async,
          .create_stream = api.cuStreamCreate,
          .synchronize_stream = api.cuStreamSynchronize,
          .wait_for_event = api.cuStreamWaitEvent,
          .create_event = api.cuEventCreate,
          .record_event = api.cuEventRecord,
          .synchronize_event = api.cuEventSynchronize,
          .destroy_event = api.cuEventDestroy_v2,
          .load_module = api.cuModuleLoadData,
          .unload_module = api.cuModuleUnload,
          .find_function = api.cuModuleGetFunction,
          .begin_capture = api.cuStreamBeginCapture_v2,
          .end_capture = api.cuStreamEndCapture,
          .inspect_capture = api.cuStreamGetCaptureInfo_v2,
          .set_capture_dependencies = api.cuStreamUpdateCaptureDependencies,
          .instantiate = api.cuGraphInstantiateWithFlags,
          .launch_graph = api.cuGraphLaunch,
          .destroy_executable = api.cuGraphExecDestroy,
          .destroy_graph = api.cuGraphDestroy,
          .keeps_queued_graphs = true};
}

class CudaDevice final : public gpu::StreamDevice {
 public:
  explicit CudaDevice(int device) : device_(device) {}

  const gpu::StreamCalls& calls() const override { return calls_; }
  std::shared_ptr<void> enter() const override { return std::make_shared<CurrentContext>(device_); }
  void check(int status, const char* action) const override { api_.check(status, action); }
  const gpu::Architecture& architecture() const override { return architecture_; }

  std::string name() const override {
    std::array<char, 256> name{};
    check(api_.cuDeviceGetName(name.data(), name.size() - 1, api_.device(device_)), "name itself");
    return name.data();
  }

  runtime::DeviceId id() const override { return {runtime::DeviceId::Kind::cuda, device_}; }
  std::optional<runtime::PeakRates> peak_rates() const override { return device_peak_rates(device_); }

  void prepare(gpu::Function function) const override {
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
  }

  void launch(const gpu::GraphNode& node, Handle stream, bool starts_early) const override {
    std::array<LaunchAttribute, 2> attributes{};
    LaunchConfig config{gpu::shape_of(node.launch), stream, attributes.data(), 0};
    if (const gpu::Dim3& cluster = node.launch.cluster; cluster.count() > 1) {
      attributes[config.attribute_count++] = {
          LaunchAttribute::Id::cluster,
          {static_cast<unsigned>(cluster.x), static_cast<unsigned>(cluster.y),
           static_cast<unsigned>(cluster.z)}};
    }
    if (starts_early && api_.version >= kProgrammaticGraphsVersion)
      attributes[config.attribute_count++] = {LaunchAttribute::Id::programmatic_serialization, {1}};
    void* parameter = gpu::parameter_of(node);
    check(api_.cuLaunchKernelEx(&config, node.function, &parameter, nullptr), "launch a kernel");
  }

  void update(Handle executable, Handle node, const gpu::GraphNode& replacement) const override {
    void* parameter = gpu::parameter_of(replacement);
    const KernelNodeParams params{replacement.function, gpu::shape_of(replacement.launch), &parameter};
    check(api_.cuGraphExecKernelNodeSetParams_v2(executable, node, &params), "update a graph");
  }

  gpu::device::TensorMap encode(const gpu::TensorMapLayout& layout) const override {
    return encode_tensor_map(layout);
  }

 private:
  int device_;
  const DriverApi& api_ = driver_api();
  gpu::StreamCalls calls_ = calls_of(api_);
  gpu::Architecture architecture_ = device_architecture(device_);
};

}  // namespace

gpu::Driver& open_driver(int device) {
  return *gpu::for_device<std::unique_ptr<gpu::Driver>>(
      device, [&] { return gpu::make_stream_driver(std::make_unique<CudaDevice>(device)); });
}

}  // namespace gk::cuda
