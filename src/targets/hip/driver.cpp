#include "targets/hip/driver.h"

#include <limits>

#include "base/error.h"
#include "targets/gpu/stream_driver.h"
#include "targets/hip/architectures.h"
#include "targets/hip/runtime_api.h"

namespace gk::hip {
namespace {

using gpu::Handle;

/// The caller frees what it has kept and tries again, so running out must leave no error behind.
int allocate(void** memory, std::size_t bytes) {
  const int status = runtime_api().hipMalloc(memory, bytes);
  if (status == gpu::kOutOfMemory) runtime_api().hipGetLastError();
  return status;
}

int copy(void* destination, const void* source, std::size_t bytes, Handle stream) {
  return runtime_api().hipMemcpyAsync(destination, source, bytes, hipMemcpyDefault, stream);
}

gpu::StreamCalls calls_of(const RuntimeApi& api) {
  return {.allocate = allocate,
          .allocate_pinned = api.hipHostMalloc,
          .free = api.hipFree,
          .free_pinned = api.hipHostFree,
          .copy = copy,
          .fill = api.hipMemsetD8Async,
          .create_stream = api.hipStreamCreateWithFlags,
          .synchronize_stream = api.hipStreamSynchronize,
          .wait_for_event = api.hipStreamWaitEvent,
          .create_event = api.hipEventCreateWithFlags,
          .record_event = api.hipEventRecord,
          .synchronize_event = api.hipEventSynchronize,
          .destroy_event = api.hipEventDestroy,
          .load_module = api.hipModuleLoadData,
          .unload_module = api.hipModuleUnload,
          .find_function = api.hipModuleGetFunction,
          .begin_capture = api.hipStreamBeginCapture,
          .end_capture = api.hipStreamEndCapture,
          .inspect_capture = api.hipStreamGetCaptureInfo_v2,
          // HIP replays a chain from packets that it made beforehand, and other graphs node by node.
          .set_capture_dependencies = nullptr,
          .instantiate = api.hipGraphInstantiateWithFlags,
          .launch_graph = api.hipGraphLaunch,
          .destroy_executable = api.hipGraphExecDestroy,
          .destroy_graph = api.hipGraphDestroy,
          .keeps_queued_graphs = false};
}

/// The device counts a launch's threads, not its blocks, in 32 bits.
gpu::LaunchShape shape_of(const gpu::GraphNode& node) {
  return gpu::shape_of(node.launch, std::numeric_limits<std::uint32_t>::max() /
                                        std::max<std::int64_t>(node.launch.block.x, 2));
}

class HipDevice final : public gpu::StreamDevice {
 public:
  explicit HipDevice(int device) : device_(device) {}

  const gpu::StreamCalls& calls() const override { return calls_; }
  const gpu::Architecture& architecture() const override { return architecture_; }
  std::string name() const override { return api_.properties(device_).name.data(); }
  runtime::DeviceId id() const override { return {runtime::DeviceId::Kind::hip, device_}; }
  std::shared_ptr<void> enter() const override { return std::make_shared<CurrentDevice>(device_); }
  void check(int status, const char* action) const override { api_.check(status, action); }

  double tick_nanoseconds() const override {
    const int kilohertz = api_.attribute(device_, hipDeviceAttributeWallClockRate);
    if (kilohertz <= 0) fail(ErrorKind::device, "The GPU has no steady clock, so kernels cannot be timed.");
    return 1e6 / kilohertz;
  }

  void launch(const gpu::GraphNode& node, Handle stream, bool /*starts_early*/) const override {
    const auto [grid, block, shared_bytes] = shape_of(node);
    void* parameter = gpu::parameter_of(node);
    check(api_.hipModuleLaunchKernel(node.function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                     shared_bytes, stream, &parameter, nullptr),
          "launch a kernel");
  }

  void update(Handle executable, Handle node, const gpu::GraphNode& replacement) const override {
    const auto [grid, block, shared_bytes] = shape_of(replacement);
    void* parameter = gpu::parameter_of(replacement);
    const KernelNodeParams params{.block = std::to_array(block),
                                  .function = replacement.function,
                                  .grid = std::to_array(grid),
                                  .parameters = &parameter,
                                  .shared_bytes = shared_bytes};
    check(api_.hipGraphExecKernelNodeSetParams(executable, node, &params), "update a graph");
  }

  gpu::device::TensorMap encode(const gpu::TensorMapLayout& /*layout*/) const override {
    fail(ErrorKind::invalid_input, "The program was compiled for an NVIDIA GPU. Compile it for this {}.",
         architecture_.name);
  }

 private:
  int device_;
  const RuntimeApi& api_ = runtime_api();
  gpu::StreamCalls calls_ = calls_of(api_);
  gpu::Architecture architecture_ = device_architecture(device_);
};

}  // namespace

gpu::Driver& open_driver(int device) {
  return *gpu::for_device<std::unique_ptr<gpu::Driver>>(
      device, [&] { return gpu::make_stream_driver(std::make_unique<HipDevice>(device)); });
}

}  // namespace gk::hip
