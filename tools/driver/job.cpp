#include "job.h"

#include "api/generate.h"
#include "api/inputs.h"
#include "api/stopwatch.h"
#include "base/error.h"
#include "emit.h"
#include "narrow.h"
#include "output.h"
#include "progress.h"
#include "reading.h"

namespace gk::driver {
namespace {

std::string describe_target(const api::Target& target) {
  if (!target.backend) return target.name;
  if (!target.architecture.empty()) return format("{} for {}", target.name, target.architecture);
  return format("{} on {}", target.name, target.backend->device().name());
}

void print_report(const runtime::CompileReport& report, const api::Target& target) {
  if (target.name == "gpu") {
    print("Kernels: {} in a run; {} compiled, {} from the cache\n", report.kernels, report.kernels_compiled,
          report.kernels_cached);
  } else if (target.backend) {
    print("Kernels: {} in a run\n", report.kernels);
  }
  for (const std::string& note : report.notes) print("Note: {}\n", note);
}

void print_timings(const api::Timings& times) {
  print("Compile time: {:.3f}s (import {:.3f}s, passes {:.3f}s, kernels {:.3f}s)\n",
        times.import + times.passes + times.kernels, times.import, times.passes, times.kernels);
  print("Load time: {:.3f}s (device open {:.3f}s, weight load {:.3f}s)\n",
        times.device_open + times.weight_load, times.device_open, times.weight_load);
}

void offer(Bindings& sizes, Expr dim, std::int64_t size) {
  if (dim.kind() == Expr::Kind::symbol && !sizes.find(dim)) sizes.set(dim, size);
}

void offer_size_flags(const ir::Module& module, const onnx::ImportOptions& flags, Bindings& sizes) {
  for (const auto& [name, shape] : flags.input_hints) {
    const ir::Value parameter = module.parameters()[api::parameter_index(module, name)];
    if (std::ssize(shape) != parameter->rank()) {
      fail(ErrorKind::invalid_input, "--dyn-input-dim gives {} dimensions for input {}, which is {}",
           shape.size(), quote(name), parameter->type);
    }
    for (std::int64_t axis = 0; axis < parameter->rank(); ++axis)
      offer(sizes, parameter->dim(axis), shape[axis]);
  }
  std::map<std::string, Expr> open;
  for (const ir::Value parameter : module.parameters()) {
    for (const Expr dim : parameter->dims()) {
      if (dim.kind() == Expr::Kind::symbol) open.emplace(to_string(dim), dim);
    }
  }
  for (const auto* named : {&flags.dim_params, &flags.dim_hints}) {
    for (const auto& [name, size] : *named) {
      if (!open.contains(name))
        fail(ErrorKind::invalid_input, "no input has an open dimension named {}: see graphkiln params",
             quote(name));
      offer(sizes, open.at(name), size);
    }
  }
  const std::int64_t other = std::max(flags.default_dim, flags.default_hint);
  if (other == 0) return;
  for (const auto& [name, dim] : open) offer(sizes, dim, other);
}

}  // namespace

Job::Job(const Options& options)
    : options_(options),
      files_(find_model_files(options.model)),
      loaded_(read_arguments(options)),
      program_(read_program(options, files_, loaded_)) {}

/// What is pinned has no symbol left, so this matters for ranges and for saved programs.
Bindings Job::sizes_to_run_at() const {
  const ir::Module& module = program_.module();
  Bindings sizes;
  const auto bind = [&](const std::string& name, const Ints& shape) {
    const ir::Value parameter = module.parameters()[api::parameter_index(module, name)];
    ir::bind_parameter(*parameter, parameter->dtype(), shape, sizes);
  };
  for (const auto& [name, tensor] : loaded_) bind(name, tensor.shape());
  for (const auto& [name, shape] : options_.input_shapes) bind(name, shape);
  for (const ir::Value parameter : module.parameters()) {
    if (options_.batch > 0 && parameter->rank() > 0) offer(sizes, parameter->dim(0), options_.batch);
  }
  // ONNX's importer has made these flags the graph's own hints.
  if (format_of(options_, files_.model) != "onnx") offer_size_flags(module, options_.import, sizes);
  const Bindings typical = api::typical_sizes(module);
  for (const auto& [symbol, size] : typical.values()) offer(sizes, symbol, size);
  return sizes;
}

std::size_t Job::data_set_count() const { return std::max<std::size_t>(files_.data_sets.size(), 1); }

DataSet Job::data_set(std::size_t index) const {
  const ir::Module& module = program_.module();
  DataSet set = files_.data_sets.empty()
                    ? DataSet{"generated inputs", api::generate_inputs(module, sizes_to_run_at(), 0)}
                    : read_data_set(files_.data_sets[index]);
  if (options_.trim > 0 || !loaded_.empty()) set.expected.clear();
  for (const auto& [name, tensor] : loaded_) {
    const std::size_t position = api::parameter_index(module, name);
    if (position < set.inputs.size()) set.inputs[position] = tensor;
    set.name = "loaded inputs";
  }
  try {
    api::check_inputs(module, set.inputs);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}{}", set.name, error.what(),
         files_.data_sets.empty() ? "" : ". To generate inputs instead, name the model's file");
  }
  if (!set.expected.empty() && set.expected.rbegin()->first >= module.outputs().size()) {
    fail(ErrorKind::invalid_input, "{} has output_{}.pb, but the model has {} outputs", set.name,
         set.expected.rbegin()->first, module.outputs().size());
  }
  fill(set, options_.fill0, 0);
  fill(set, options_.fill1, 1);
  return set;
}

void Job::fill(DataSet& set, const std::vector<std::string>& names, double value) const {
  for (const std::string& name : names) {
    Tensor& input =
        set.inputs[api::parameter_index(program_.module(), name.substr(name.starts_with('@') ? 1 : 0))];
    input = api::filled_tensor(input.type(), input.shape(), value);
    set.expected.clear();  // They were for other inputs.
  }
}

void Job::transform() {
  transform(program_, [&] {
    Samples samples;
    for (std::size_t i = 0; i < data_set_count(); ++i) samples.push_back(data_set(i).inputs);
    return samples;
  });
}

void Job::transform(api::Program& program, const std::function<Samples()>& samples) const {
  const Progress progress("Transforming the graph");
  if (options_.optimize) program.optimize();
  if (options_.half) program.quantize(*options_.half, options_.calibrate ? samples() : Samples{});
  narrow(program, options_, samples, files_.data_sets.empty() && loaded_.empty());
}

double Job::choose_target() {
  // Looking for a GPU starts its driver, which counts as opening the device.
  api::Stopwatch watch;
  const Progress progress("Opening the device");
  if (options_.target.empty() && program_.was_compiled()) {
    target_ = program_.saved_target();
  } else {
    target_ = api::get_target(options_.target.empty() ? api::best_target_name() : options_.target,
                              options_.architecture, options_.device);
  }
  print("Target: {}\n", describe_target(target_));
  return watch.lap();
}

runtime::CompileOptions Job::compile_options() const {
  runtime::CompileOptions options = options_.compile;
  if (options_.offload_copy) options.offload_copy = true;
  if (program_.was_compiled()) {
    const runtime::CompileOptions saved = program_.saved_options();
    options.fast_math &= saved.fast_math;
    options.exhaustive_tune |= saved.exhaustive_tune;
    if (!options_.offload_copy) options.offload_copy = saved.offload_copy;
  }
  return options;
}

void Job::compile() {
  const double finding_device = choose_target();
  transform();
  {
    const Progress progress("Compiling and loading weights");
    program_.compile(target_, compile_options());
  }
  print_report(program_.report(), target_);
  api::Timings times = program_.timings();
  times.device_open += finding_device;
  print_timings(times);
  emit(program_, options_);
}

}  // namespace gk::driver
