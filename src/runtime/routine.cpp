#include "runtime/routine.h"

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "kir/counted_loops.h"
#include "kir/offload.h"
#include "ref/control_flow.h"
#include "ref/interpreter.h"
#include "runtime/custom.h"
#include "runtime/tracers.h"

namespace gk::runtime {

using ir::Op;
using ir::Value;

namespace {

std::optional<ir::Module> offload(const ir::Module& module, const kir::Capabilities& capabilities) {
  if (!capabilities.avoids_host) return std::nullopt;
  std::optional<ir::Module> offloaded = kir::offload(module);
  std::optional<ir::Module> counted = kir::count_loops(offloaded ? *offloaded : module, capabilities);
  return counted ? std::move(counted) : std::move(offloaded);
}

void note_host_step(Value step, std::vector<std::string>& notes) {
  if (kir::is_counted_loop(*step)) {
    if (!is_known_to_host(step->inputs[0]) || !is_known_to_host(step->inputs[1]))
      notes.push_back(
          format("counting the steps of the loop at node {} runs on the host", quote(step->origin)));
    return;
  }
  if (!step->is(Op::get) && !is_custom(step->op))
    notes.push_back(format("{} at node {} runs on the host", step->op, quote(step->origin)));
  if (step->is(Op::custom) && !wants_device(*step)) {
    notes.push_back(format("the custom operator {} at node {} runs on the host",
                           quote(step->attributes.text("name")), quote(step->origin)));
  }
}

}  // namespace

/// The values and sizes of one run.
class Routine::Run {
 public:
  Run(Routine& routine, Device& device, Bindings sizes, RunMode mode,
      std::span<const DeviceTensor> destinations)
      : routine_(routine), device_(device), sizes_(std::move(sizes)), mode_(mode) {
    for (std::size_t i = 0; i < destinations.size(); ++i) {
      if (destinations[i].memory) destinations_.emplace(routine.module_.outputs()[i].value, &destinations[i]);
    }
  }

  std::vector<Slot> operator()(std::vector<Slot> inputs) {
    const ir::Values& parameters = routine_.module_.parameters();
    if (inputs.size() != parameters.size()) {
      fail(ErrorKind::invalid_input, "the model takes {} inputs, but got {}", parameters.size(),
           inputs.size());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      bind_parameter(*parameters[i], inputs[i].type(), inputs[i].shape(), sizes_);
      slots_[parameters[i]] = std::move(inputs[i]);
    }
    for (std::size_t i = 0; i < routine_.stages_.size(); ++i)
      run_stage(routine_.stages_[i], routine_.segments_[i].get());

    std::vector<Slot> results;
    for (const ir::Output& output : routine_.module_.outputs()) results.push_back(slot(output.value));
    return results;
  }

 private:
  Slot& slot(Value value) {
    if (const auto known = slots_.find(value); known != slots_.end()) return known->second;
    GK_ASSERT(is_known_to_host(value));
    if (value->is(Op::constant)) return routine_.constants_.try_emplace(value, value->literal).first->second;
    return slots_[value] = Slot(ref::evaluate(*value, {}, sizes_));
  }

  std::vector<DeviceTensor> destinations_of(const Stage& stage) const {
    std::vector<DeviceTensor> chosen(destinations_.empty() ? 0 : stage.outputs.size());
    for (std::size_t i = 0; i < chosen.size(); ++i) {
      const auto given = destinations_.find(stage.outputs[i]);
      if (given != destinations_.end()) chosen[i] = *given->second;
    }
    return chosen;
  }

  void run_stage(const Stage& stage, Segment* segment) {
    for (const ir::Requirement& requirement : stage.requirements) requirement.check(sizes_);
    for (Value draw : stage.draws) run_on_host(draw);
    if (segment != nullptr) {
      std::vector<DeviceTensor> inputs;
      for (Value input : stage.inputs) inputs.push_back(slot(input).on_device(device_));
      std::vector<DeviceTensor> results =
          segment->run(std::move(inputs), sizes_, mode_, destinations_of(stage));
      for (std::size_t i = 0; i < results.size(); ++i) slots_[stage.outputs[i]] = Slot(std::move(results[i]));
    }
    for (Value step : stage.host_steps) run_on_host(step);
    for (Value value : stage.expired) slots_.erase(value);
  }

  void compute(Value step, const char* implementation, const auto& make_result) {
    const auto store = [&] { slots_[step] = Slot(make_result()); };
    const auto read = [&](std::size_t /*result*/) { return slot(step).on_host(device_).clone(); };
    trace_step(*step, implementation, device_, std::cref(store), std::cref(read));
  }

  void run_on_host(Value step) {
    if (kir::is_counted_loop(*step)) {
      run_counted_loop(step);
      return;
    }
    if (!step->modules.empty()) {
      run_control_flow(step);
      return;
    }
    if (step->is(Op::get)) return;
    if (!device_.is_host() && wants_device(*step)) {
      run_on_device(step);
      return;
    }
    std::vector<Tensor> inputs;
    for (Value input : step->inputs) inputs.push_back(slot(input).on_host(device_));
    const auto start = std::chrono::steady_clock::now();
    compute(step, "host", [&] { return ref::evaluate(*step, inputs, sizes_); });
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (mode_.times != nullptr)
      mode_.times->push_back({std::string(to_string(step->op)), "host", {step->origin}, time.count()});
  }

  void run_on_device(Value step) {
    std::vector<DeviceTensor> inputs;
    for (Value input : step->inputs) inputs.push_back(slot(input).on_device(device_));
    const auto start = std::chrono::steady_clock::now();
    compute(step, "custom",
            [&] { return run_custom(*step, std::move(inputs), sizes_, device_, routine_.buffers_[step]); });
    if (mode_.times == nullptr) return;
    device_.synchronize();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    mode_.times->push_back({std::string(to_string(step->op)), "custom", {step->origin}, time.count()});
  }

  void run_counted_loop(Value loop) {
    const auto read = [&](std::size_t input) {
      return slot(loop->inputs[input]).on_host(device_).get_int(0);
    };
    const std::int64_t steps = read(1) != 0 ? std::max<std::int64_t>(read(0), 0) : 0;
    std::vector<DeviceTensor> operands;
    for (Value input : std::span(loop->inputs).subspan(2)) operands.push_back(slot(input).on_device(device_));
    const std::vector<DeviceTensor> results =
        routine_.counted_loops_.at(loop).run(device_, steps, std::move(operands), sizes_, mode_);
    for (Value get : loop->users) slots_[get] = Slot(results[get->attributes.integer("index")]);
  }

  /// The host reads only conditions, counters and scanned values. The rest pass through it as Tensors that
  /// point at device memory.
  void run_control_flow(Value step) {
    const bool is_loop = step->is(Op::loop);
    const std::size_t carried = is_loop ? step->attributes.integer("carried") : step->tuple.size();
    const std::size_t counters = is_loop ? 2 : 0;
    const std::size_t conditions = is_loop ? 1 : 0;
    const auto wrap = [&](Slot& value, bool is_read) {
      return is_read ? value.on_host(device_) : alias_on_host(make_dense(device_, value.on_device(device_)));
    };
    const auto unwrap = [](const Tensor& tensor, bool is_read) {
      return is_read ? Slot(tensor) : Slot(alias_on_device(tensor));
    };

    const auto run_body = [&](std::size_t body, std::span<const Tensor> arguments, const Bindings& sizes) {
      std::vector<Slot> inputs;
      for (const Tensor& argument : arguments) inputs.push_back(unwrap(argument, inputs.size() < counters));
      std::vector<Tensor> results;
      for (Slot& result :
           routine_.bodies_.at(step)[body]->run(device_, std::move(inputs), sizes, {.times = mode_.times})) {
        results.push_back(
            wrap(result, results.size() < conditions || results.size() >= conditions + carried));
      }
      return results;
    };

    std::vector<Tensor> inputs;
    for (Value input : step->inputs) inputs.push_back(wrap(slot(input), inputs.size() <= conditions));
    const std::vector<Tensor> results = ref::run_control_flow(*step, inputs, sizes_, run_body);
    for (Value get : step->users) {
      const std::size_t index = get->attributes.integer("index");
      slots_[get] = unwrap(results[index], index >= carried);
    }
  }

  Routine& routine_;
  Device& device_;
  Bindings sizes_;
  RunMode mode_;
  std::unordered_map<Value, Slot> slots_;
  std::unordered_map<Value, const DeviceTensor*> destinations_;
};

Routine::Routine(const ir::Module& module, const Target& target, bool is_body,
                 std::vector<std::string>& notes)
    : offloaded_(offload(module, target.capabilities())),
      module_(offloaded_ ? *offloaded_ : module),
      stages_(split_into_stages(module_, target.capabilities(), is_body)) {
  for (Stage& stage : stages_) {
    segments_.push_back(stage.outputs.empty() ? nullptr
                                              : std::make_unique<Segment>(std::move(stage.graph), target));
    for (Value draw : stage.draws) {
      // What offloading leaves of the others is only a key.
      if (!offloaded_ || draw->attributes.has("seed")) note_host_step(draw, notes);
    }
    for (Value step : stage.host_steps) {
      note_host_step(step, notes);
      if (kir::is_counted_loop(*step)) {
        counted_loops_.try_emplace(step, *step, target);
        continue;
      }
      for (const auto& body : step->modules)
        bodies_[step].push_back(std::make_unique<Routine>(*body, target, true, notes));
    }
  }
}

void Routine::collect_segments(std::vector<Segment*>& segments) {
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    if (segments_[i]) segments.push_back(segments_[i].get());
    for (Value step : stages_[i].host_steps) {
      if (kir::is_counted_loop(*step)) segments.push_back(&counted_loops_.at(step).segment());
      if (!bodies_.contains(step)) continue;
      for (const auto& body : bodies_.at(step)) body->collect_segments(segments);
    }
  }
}

std::optional<std::int64_t> Routine::growing_axis(std::size_t parameter) const {
  for (std::size_t i = 0; i < stages_.size(); ++i) {
    if (!segments_[i]) continue;
    for (const kir::Cache& cache : segments_[i]->caches()) {
      if (stages_[i].inputs[cache.parameter] == module_.parameters()[parameter]) return cache.axis;
    }
  }
  return std::nullopt;
}

std::vector<Slot> Routine::run(Device& device, std::vector<Slot> inputs, Bindings sizes, RunMode mode,
                               std::span<const DeviceTensor> destinations) {
  const EnvironmentTracer from_environment(device.id().kind);
  return Run(*this, device, std::move(sizes), mode, destinations)(std::move(inputs));
}

}  // namespace gk::runtime
