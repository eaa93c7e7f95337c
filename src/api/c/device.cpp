// Moving arguments between the host and the GPUs.
#include <mutex>

#include "api/c/handles.h"
#include "api/target.h"
#include "runtime/stream.h"

using namespace gk;
using namespace gk::api;
using Place = graphkiln_argument::Place;

struct graphkiln_download {
  struct State {
    graphkiln_argument result;
    std::function<void(std::byte*)> wait;
    std::mutex mutex;
  };
  std::shared_ptr<State> state;
};

namespace {

/// A borrowed pointer is taken for memory of the first GPU.
graphkiln_argument taken_for_device(graphkiln_argument argument) {
  if (argument.place == Place::unknown) argument.place = Place::device;
  return argument;
}

}  // namespace

GK_DEFINE_HANDLE(download);

graphkiln_status graphkiln_gpu_count(size_t* out) { return answer(out, gpu_count); }

graphkiln_status graphkiln_allocate_on_device(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                              size_t device) {
  return create(out, [&] {
    const graphkiln_shape dense = graphkiln_shape::dense(deref(shape).type, deref(shape).sizes());
    runtime::Device& gpu = gpu_device(to_size(device));
    return graphkiln_argument::of({dense.type, dense.sizes(), gpu.allocate(dense.bytes())}, gpu);
  });
}

graphkiln_status graphkiln_allocate_gpu(graphkiln_argument_t* out, const_graphkiln_shape_t shape) {
  return graphkiln_allocate_on_device(out, shape, 0);
}

graphkiln_status graphkiln_to_device(graphkiln_argument_t* out, const_graphkiln_argument_t argument,
                                     size_t device) {
  return create(out, [&] {
    if (deref(argument).place == Place::device && argument->gpu == device) return *argument;
    runtime::Device& gpu = gpu_device(to_size(device));
    return graphkiln_argument::of(runtime::to_device(gpu, argument->on_host()), gpu);
  });
}

graphkiln_status graphkiln_to_gpu(graphkiln_argument_t* out, const_graphkiln_argument_t argument) {
  return graphkiln_to_device(out, argument, argument != nullptr ? argument->gpu : 0);
}

graphkiln_status graphkiln_from_gpu(graphkiln_argument_t* out, const_graphkiln_argument_t argument) {
  return create(out, [&] {
    if (deref(argument).place == Place::host) return *argument;
    return graphkiln_argument::of(taken_for_device(*argument).on_host());
  });
}

graphkiln_status graphkiln_gpu_sync() { return guard(synchronize_gpus); }

graphkiln_status graphkiln_argument_hand_to_stream(const_graphkiln_argument_t argument, void* stream) {
  return guard([&] {
    if (deref(argument).place != Place::device) return;
    const runtime::StreamScope scope(stream);
    gpu_device(argument->gpu).enqueue([](void* /*stream*/) {});
  });
}

graphkiln_status graphkiln_download_create(graphkiln_download_t* out, const_graphkiln_argument_t argument) {
  return create(out, [&] {
    const auto state = std::make_shared<graphkiln_download::State>(deref(argument));
    if (argument->place == Place::host) return graphkiln_download{state};
    runtime::Device& device = gpu_device(argument->gpu);
    const runtime::DeviceTensor dense = runtime::make_dense(device, argument->as_device_tensor());
    state->result = graphkiln_argument::of(Tensor(dense.type, dense.shape));
    state->wait = device.start_download(dense.memory.get(), state->result.shape.bytes());
    return graphkiln_download{state};
  });
}

graphkiln_status graphkiln_download_wait(graphkiln_argument_t* out, const_graphkiln_download_t download) {
  return create(out, [&] {
    graphkiln_download::State& state = *deref(download).state;
    const std::scoped_lock lock(state.mutex);
    if (state.wait) state.wait(state.result.memory.get());
    state.wait = nullptr;
    return state.result;
  });
}
