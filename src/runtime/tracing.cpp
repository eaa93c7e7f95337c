#include "runtime/tracing.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "base/format.h"
#include "ir/print.h"
#include "ref/interpreter.h"
#include "runtime/tracers.h"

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

TracedStep step_of(const ir::Instruction& instruction, std::size_t index, std::string implementation) {
  const std::string name(ir::operator_name(instruction));
  TracedStep step{index, name, name, std::move(implementation)};
  if (!instruction.origin.empty()) step.origins.push_back(instruction.origin);
  return step;
}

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
  if (const auto* sweep = std::get_if<kir::Sweep>(&kernel.anchor)) return std::string(to_string(sweep->op));
  return kernel.reduce_axes.empty() ? "pointwise" : "reduce";
}

void trace_kernels(Tracer& tracer, const kir::Plan& plan, Code& code, Replay& replay, const Frame& frame,
                   Device& device) {
  const TraceScope inside(nullptr);
  device.synchronize();
  const std::vector<Interval> times = tracer.only_times() ? replay.timeline() : std::vector<Interval>{};
  for (std::size_t i = 0; i + plan.setup_count < plan.kernels.size(); ++i) {
    const kir::Kernel& kernel = plan.kernels[plan.setup_count + i];
    TracedStep step{.index = tracer.index_of(&kernel),
                    .name = kernel.name,
                    .family = family_of(kernel),
                    .implementation = code.describe(plan.setup_count + i, frame.sizes),
                    .origins = kernel.origins,
                    .result_count = kernel.results.size()};
    std::vector<std::string> types;
    for (const kir::View& view : kernel.results) {
      types.push_back(format("{}, {{{}}}, {{{}}}", view.type, join(frame.sizes(view.dims)),
                             join(frame.sizes(view.strides))));
    }
    step.text = format("@{} = {}[{}] -> {}", step.index, step.name, step.implementation, join(types, "; "));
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

void trace_step(const ir::Instruction& instruction, const char* implementation, Device& device,
                const std::function<void()>& compute, const ResultReader& read) {
  Tracer* tracer = TraceScope::current();
  // A buffer holds nothing yet.
  if (tracer == nullptr || instruction.is(ir::Op::buffer)) {
    compute();
    return;
  }
  const TraceScope inside(nullptr);
  device.synchronize();
  TracedStep step = step_of(instruction, tracer->index_of(&instruction), implementation);
  step.text = format("@{} = {}[{}] -> {}", step.index, step.name, implementation, instruction.dtype());
  if (!tracer->only_times()) tracer->begin(step);
  const double start = host_clock();
  compute();
  device.synchronize();
  tracer->end(step, {start, host_clock() - start}, read);
}

std::vector<Tensor> run_on_reference(const ir::Module& module, std::span<const Tensor> inputs) {
  const EnvironmentTracer from_environment(DeviceId::Kind::host);
  Tracer* tracer = TraceScope::current();
  if (tracer == nullptr) return ref::run(module, inputs);
  const TraceScope inside(nullptr);

  // In a copy, each id is the number in the text form.
  const ir::Module numbered = module.clone();
  std::vector<TracedStep> steps;
  for (const ir::Value value : numbered.sorted()) {
    if (value->is(ir::Op::param) || value->is(ir::Op::constant) || !value->modules.empty()) continue;
    TracedStep& step = steps.emplace_back(step_of(*value, value->id, "ref"));
    step.text = to_string(*value);
    // The reference runs a branch or loop whole, on the way to its first result.
    if (value->is(ir::Op::get)) step.family = step.name = ir::operator_name(*value->inputs[0]);
  }
  auto next = steps.begin();
  double start = 0;
  const auto begin_next = [&] {
    if (next != steps.end() && !tracer->only_times()) tracer->begin(*next);
    start = host_clock();
  };
  begin_next();
  return ref::run(numbered, inputs, {}, [&](const ir::Instruction& instruction, const Tensor& result) {
    if (next == steps.end() || std::cmp_not_equal(instruction.id, next->index)) return;
    tracer->end(*next++, {start, host_clock() - start},
                [&](std::size_t /*result*/) { return result.clone(); });
    begin_next();
  });
}

}  // namespace gk::runtime
