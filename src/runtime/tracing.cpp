#include "runtime/tracing.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "ir/print.h"

namespace gk::runtime {
namespace {

Tracer*& thread_tracer() {
  thread_local Tracer* tracer = nullptr;  // NOLINT(*-avoid-non-const-global-variables)
  return tracer;
}

/// A dense copy of a view, whose strides are never negative.
Tensor read_view(const kir::View& view, const Frame& frame, Device& device) {
  const Ints shape = frame.sizes(view.dims);
  const Ints strides = frame.sizes(view.strides);
  Tensor dense(view.type, shape);
  if (dense.size() == 0) return dense;
  std::int64_t reach = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) reach += (shape[axis] - 1) * strides[axis];
  const auto width = static_cast<std::int64_t>(size_of(view.type));
  const Tensor raw(view.type, {reach});
  device.download(raw.data(), frame.buffers[view.buffer] + frame.sizes(view.offset) * width, raw.bytes());

  Ints index(shape.size());
  std::int64_t offset = 0;
  for (std::int64_t i = 0; i < dense.size(); ++i) {
    std::memcpy(dense.data() + i * width, raw.data() + offset * width, width);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < shape[axis]) break;
      offset -= std::exchange(index[axis], 0) * strides[axis];
    }
  }
  return dense;
}

ir::Type plain_type(DType type, const Ints& shape) { return {type, Dims(shape.begin(), shape.end())}; }

}  // namespace

TraceScope::TraceScope(Tracer* tracer) : outer_(std::exchange(thread_tracer(), tracer)) {}
TraceScope::~TraceScope() { thread_tracer() = outer_; }
Tracer* TraceScope::current() { return thread_tracer(); }

double host_clock() {
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

std::string family_of(const kir::Kernel& kernel) {
  if (std::holds_alternative<kir::Matmul>(kernel.anchor)) return "matmul";
  if (std::holds_alternative<kir::Conv>(kernel.anchor)) return "conv";
  if (std::holds_alternative<kir::Attention>(kernel.anchor)) return "attention";
  if (std::holds_alternative<kir::GroupNorm>(kernel.anchor)) return "group_norm";
  if (const auto* sweep = std::get_if<kir::Sweep>(&kernel.anchor)) return sweep->fn ? "scan" : "topk";
  return kernel.reduce_axes.empty() ? "pointwise" : "reduce";
}

TracedStep step_of(const ir::Instruction& instruction, std::string implementation) {
  const std::string name(ir::operator_name(instruction));
  TracedStep step{name, name, std::move(implementation), {}, {instruction.type}};
  if (!instruction.origin.empty()) step.origins.push_back(instruction.origin);
  return step;
}

void trace_kernels(Tracer& tracer, const kir::Plan& plan, Code& code, Replay& replay, const Frame& frame,
                   Device& device) {
  const TraceScope inside(nullptr);
  device.synchronize();
  const std::vector<Interval> times = tracer.only_times() ? replay.timeline() : std::vector<Interval>{};
  for (std::size_t i = 0; i + plan.setup_count < plan.kernels.size(); ++i) {
    const kir::Kernel& kernel = plan.kernels[plan.setup_count + i];
    TracedStep step{kernel.name, family_of(kernel), code.describe(plan.setup_count + i, frame.sizes),
                    kernel.origins};
    for (const kir::View& view : kernel.results)
      step.results.push_back(plain_type(view.type, frame.sizes(view.dims)));
    if (tracer.only_times()) {
      tracer.end(step, times.at(i), {});
      continue;
    }
    tracer.begin(step);
    const double start = host_clock();
    replay.run_kernel(i);
    device.synchronize();
    tracer.end(step, {start, host_clock() - start},
               [&](std::size_t result) { return read_view(kernel.results.at(result), frame, device); });
  }
}

Tensor trace_host_step(const ir::Instruction& instruction, Device* device,
                       const std::function<Tensor()>& compute) {
  Tracer* tracer = TraceScope::current();
  if (tracer == nullptr) return compute();
  const TraceScope inside(nullptr);
  if (device != nullptr) device->synchronize();
  TracedStep step = step_of(instruction, "host");
  if (!tracer->only_times()) tracer->begin(step);
  const double start = host_clock();
  Tensor result = compute();
  const Interval time{start, host_clock() - start};
  step.results = {plain_type(result.type(), result.shape())};
  tracer->end(step, time, [&](std::size_t /*result*/) { return result.clone(); });
  return result;
}

}  // namespace gk::runtime
