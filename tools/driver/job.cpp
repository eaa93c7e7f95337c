#include "job.h"

#include "api/generate.h"
#include "api/inputs.h"
#include "api/stopwatch.h"
#include "base/error.h"
#include "narrow.h"
#include "output.h"

namespace gk::driver {
namespace {

onnx::ImportOptions with_hints(onnx::ImportOptions options, const ModelFiles& files) {
  if (files.data_sets.empty()) return options;
  for (const Tensor& input : read_data_set(files.data_sets[0]).inputs)
    options.positional_hints.push_back(input.shape());
  return options;
}

api::Program read_program(const Options& options, const ModelFiles& files) {
  if (options.format == "tf" || (options.format.empty() && tf::looks_like_graph(files.model))) {
    return api::Program::from_tf_file(
        files.model, {options.import.input_dims, options.import.batch, options.output_names});
  }
  if (!options.output_names.empty())
    fail(ErrorKind::invalid_input, "--output-names is only for TensorFlow graphs");
  return api::Program::from_onnx_file(files.model, with_hints(options.import, files));
}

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

}  // namespace

Job::Job(const Options& options)
    : options_(options), files_(find_model_files(options.model)), program_(read_program(options, files_)) {}

std::size_t Job::data_set_count() const { return std::max<std::size_t>(files_.data_sets.size(), 1); }

DataSet Job::data_set(std::size_t index) const {
  const ir::Module& module = program_.module();
  DataSet set = files_.data_sets.empty() ? DataSet{"generated inputs", api::generate_inputs(module)}
                                         : read_data_set(files_.data_sets[index]);
  try {
    api::check_inputs(module, set.inputs);
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}. To generate inputs instead, name the model's file", set.name, error.what());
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
  if (options_.optimize) program_.optimize();
  const auto samples = [&] {
    std::vector<std::vector<Tensor>> sets;
    for (std::size_t i = 0; i < data_set_count(); ++i) sets.push_back(data_set(i).inputs);
    return sets;
  };
  if (options_.half)
    program_.quantize(*options_.half, options_.calibrate ? samples() : decltype(samples())());
  narrow(program_, options_, samples, files_.data_sets.empty());
}

void Job::compile() {
  // Looking for a GPU starts its driver, which counts as opening the device.
  api::Stopwatch watch;
  target_ = api::get_target(options_.target.empty() ? api::best_target_name() : options_.target,
                            options_.architecture);
  const std::string description = describe_target(target_);
  const double finding_device = watch.lap();
  print("Target: {}\n", description);
  std::fflush(stdout);

  transform();
  program_.compile(target_, options_.compile);
  print_report(program_.report(), target_);
  api::Timings times = program_.timings();
  times.device_open += finding_device;
  print_timings(times);
  std::fflush(stdout);
}

}  // namespace gk::driver
