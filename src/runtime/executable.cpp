#include "runtime/executable.h"

#include <bit>
#include <exception>
#include <mutex>

#include "base/error.h"
#include "runtime/cache_buffer.h"
#include "runtime/destinations.h"
#include "runtime/kernel_archive.h"
#include "runtime/routine.h"

namespace gk::runtime {

struct Executable::State {
  State(ir::Module given_module, std::shared_ptr<Target> given_target)
      : target(std::move(given_target)),
        module(std::move(given_module)),
        routine(module, *target, false, report.notes),
        staging(module.parameters().size()) {
    routine.collect_segments(segments);
    for (const Segment* segment : segments)
      report.notes.insert(report.notes.end(), segment->plan().notes.begin(), segment->plan().notes.end());
  }

  Device& load() {
    if (device == nullptr) {
      for (Segment* segment : segments) segment->load(target->device());
      target->device().synchronize();
      device = &target->device();
    }
    return *device;
  }

  std::vector<DeviceTensor> run(std::span<const DeviceTensor> inputs, RunMode mode,
                                std::span<const DeviceTensor> destinations = {}) {
    load();
    const std::vector<DeviceTensor> direct = directly_writable(*device, destinations, inputs);
    std::vector<DeviceTensor> results;
    for (Slot& result :
         routine.run(*device, std::vector<Slot>(inputs.begin(), inputs.end()), {}, mode, direct))
      results.push_back(result.on_device(*device));
    deliver(*device, results, destinations);
    return results;
  }

  DeviceTensor upload(std::size_t parameter, const Tensor& input) {
    // A small input that grows with each token, as a mask does, should seldom move.
    constexpr std::size_t kSmall = 1U << 16U;
    const std::size_t bytes = input.bytes();
    Memory memory = staging.at(parameter).take(load(), bytes < kSmall ? std::bit_ceil(bytes) : bytes);
    if (bytes > 0) device->upload(memory.get(), input.data(), bytes);
    return {input.type(), input.shape(), std::move(memory)};
  }

  /// Gives the results of `work` once the device is done with it.
  template <class Work>
  auto finished(const Work& work) {
    decltype(work()) results;
    try {
      results = work();
    } catch (...) {
      finish();  // A bad index earlier in the run is the likelier cause.
      throw;
    }
    finish();
    return results;
  }

  /// Reports a fault that a run which nobody waited for has met by now.
  void check_earlier_runs() {
    try {
      for (Segment* segment : segments) segment->check_faults();
    } catch (const Error& error) {
      fail(error.kind(), "an earlier run, which was not waited for, failed: {}", error.what());
    }
  }

  /// Clears every flag, so that one run's bad index is not blamed on the next.
  void finish() {
    if (device == nullptr) return;
    device->synchronize();
    std::exception_ptr first;
    for (Segment* segment : segments) {
      try {
        segment->check_faults();
      } catch (...) {
        if (!first) first = std::current_exception();
      }
    }
    if (first) std::rethrow_exception(first);
  }

  std::shared_ptr<Target> target;
  ir::Module module;
  CompileReport report;
  Routine routine;
  std::vector<Segment*> segments;
  std::vector<Recycler> staging;  ///< Gives host inputs the same device address in each run.
  Device* device = nullptr;       ///< Set once the weights are loaded.
  std::mutex mutex;
};

Executable::Executable(ir::Module module, std::shared_ptr<Target> target, const CompileOptions& options) {
  module.remove_dead_code();
  state_ = std::make_unique<State>(std::move(module), std::move(target));
  const std::vector<const kir::Plan*> all = plans();
  std::vector<std::unique_ptr<Code>> codes = state_->target->compile(all, options, state_->report);
  state_->report.kernels = 0;
  for (std::size_t i = 0; i < all.size(); ++i) {
    state_->segments[i]->set_code(std::move(codes.at(i)));
    state_->report.kernels += all[i]->kernels.size() - all[i]->setup_count;
  }
}

Executable::~Executable() = default;

const ir::Module& Executable::module() const { return state_->module; }
Target& Executable::target() const { return *state_->target; }
const CompileReport& Executable::report() const { return state_->report; }

std::vector<const kir::Plan*> Executable::plans() const {
  std::vector<const kir::Plan*> all;
  for (const Segment* segment : state_->segments) all.push_back(&segment->plan());
  return all;
}

KernelArchive Executable::save_kernels() const {
  const std::scoped_lock lock(state_->mutex);
  KernelArchive archive;
  if (!state_->segments.empty()) state_->segments.front()->code().save(archive);
  return archive;
}

void Executable::load() {
  const std::scoped_lock lock(state_->mutex);
  state_->load();
}

std::vector<Tensor> Executable::run(std::span<const Tensor> inputs) {
  const std::scoped_lock lock(state_->mutex);
  state_->check_earlier_runs();
  Device& device = state_->load();
  std::vector<Slot> slots;
  for (const Tensor& input : inputs) {
    if (device.is_host() || input.size() == 0 || inputs.size() != state_->staging.size()) {
      slots.emplace_back(input);
    } else {
      slots.emplace_back(state_->upload(slots.size(), input));
    }
  }

  return state_->finished([&] {
    std::vector<Tensor> results;
    for (Slot& result : state_->routine.run(device, std::move(slots), {}, {}))
      results.push_back(result.on_host(device));
    return results;
  });
}

DeviceTensor Executable::upload(std::size_t parameter, const Tensor& input) {
  const std::scoped_lock lock(state_->mutex);
  return state_->upload(parameter, input);
}

std::vector<DeviceTensor> Executable::place(std::span<const Tensor> inputs) {
  const std::scoped_lock lock(state_->mutex);
  Device& device = state_->load();
  const ir::Values& parameters = state_->module.parameters();
  std::vector<DeviceTensor> placed;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    DeviceTensor& tensor = placed.emplace_back(to_device(device, inputs[i]));
    if (i >= parameters.size() || parameters[i]->rank() != std::ssize(tensor.shape)) continue;
    if (const auto axis = state_->routine.growing_axis(i)) {
      tensor = with_room(device, tensor, *axis, room_for(tensor.shape[*axis]));
    }
  }
  return placed;
}

std::vector<DeviceTensor> Executable::run(std::span<const DeviceTensor> inputs, const RunOptions& options) {
  GK_ASSERT(options.destinations.empty() || options.destinations.size() == module().outputs().size());
  const std::scoped_lock lock(state_->mutex);
  state_->check_earlier_runs();
  const auto work = [&] { return state_->run(inputs, {options.grows_caches}, options.destinations); };
  return options.waits ? state_->finished(work) : work();
}

void Executable::finish() {
  const std::scoped_lock lock(state_->mutex);
  state_->finish();
}

std::vector<KernelTime> Executable::profile(std::span<const DeviceTensor> inputs) {
  const std::scoped_lock lock(state_->mutex);
  std::vector<KernelTime> times;
  state_->run(inputs, {.grows_caches = true, .times = &times});
  state_->finish();
  return times;
}

}  // namespace gk::runtime
