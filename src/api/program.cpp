#include "api/program.h"

#include "api/inputs.h"
#include "api/stopwatch.h"
#include "base/error.h"
#include "passes/pipeline.h"
#include "runtime/tracing.h"

namespace gk::api {

Program Program::from_onnx_file(const std::string& path, const onnx::ImportOptions& options) {
  Stopwatch watch;
  Program program(onnx::import_file(path, options));
  program.timings_.import = watch.lap();
  return program;
}

Program Program::from_onnx_bytes(std::span<const std::byte> bytes, const std::string& folder,
                                 const onnx::ImportOptions& options) {
  Stopwatch watch;
  Program program(onnx::import_bytes(bytes, folder, options));
  program.timings_.import = watch.lap();
  return program;
}

Program Program::from_tf_file(const std::string& path, const tf::ImportOptions& options) {
  Stopwatch watch;
  Program program(tf::import_file(path, options));
  program.timings_.import = watch.lap();
  return program;
}

Program Program::with_graph(ir::Module module) const {
  Program edited(std::move(module));
  edited.is_fp16_ = is_fp16_;
  edited.quantize_notes_ = quantize_notes_;
  edited.quantization_ = quantization_;
  edited.lineage_ = lineage_;
  return edited;
}

Program Program::copy() const {
  Program twin = with_graph(module_.clone());
  twin.optimized_ = optimized_;
  twin.saved_build_ = saved_build_;
  if (compiled_) twin.compile(target_, options_);
  return twin;
}

void Program::optimize() {
  if (optimized_) return;
  Stopwatch watch;
  const ir::Lineage::Scope scope(lineage_);
  passes::optimize(module_);
  optimized_ = true;
  timings_.passes += watch.lap();
}

void Program::quantize(DType half, const std::vector<std::vector<Tensor>>& samples,
                       const std::vector<std::string>& op_names) {
  if (compiled_) fail(ErrorKind::invalid_input, "the program is already compiled: quantize it first");
  for (const std::vector<Tensor>& sample : samples) check_inputs(module_, sample);
  Stopwatch watch;
  const ir::Lineage::Scope scope(lineage_);
  quantize_notes_ = passes::quantize_half(module_, half, samples, op_names);
  is_fp16_ = is_fp16_ || half == DType::f16;
  optimized_ = true;
  timings_.passes += watch.lap();
}

void Program::compile(const Target& target, const runtime::CompileOptions& options) {
  compiled_ = false;
  executable_.reset();
  target_ = target;
  options_ = options;
  offer_saved_kernels();
  if (target.backend) {
    optimize();
    const bool uses_device = target.architecture.empty();
    Stopwatch watch;
    if (uses_device) target.backend->device();
    timings_.device_open = watch.lap();
    const ir::Lineage::Scope scope(lineage_);
    auto executable = std::make_unique<runtime::Executable>(module_.clone(), target.backend, options_);
    timings_.kernels = watch.lap();
    if (uses_device) executable->load();
    timings_.weight_load = watch.lap();
    executable_ = std::move(executable);
  }
  compiled_ = true;
}

bool Program::keeps_results() const {
  // Callers take results on the host to be dense, so there the default is to copy.
  return executable_ && !options_.offload_copy.value_or(target_.name != "gpu");
}

runtime::CompileReport Program::report() const {
  runtime::CompileReport report = executable_ ? executable_->report() : runtime::CompileReport{};
  report.notes.insert(report.notes.begin(), quantize_notes_.begin(), quantize_notes_.end());
  if (auto note = note_on_saved_target()) report.notes.push_back(std::move(*note));
  return report;
}

std::vector<Tensor> Program::run(std::span<const Tensor> inputs) const {
  if (!compiled_)
    fail(ErrorKind::invalid_input, "the program is not compiled: compile it for a target first");
  return executable_ ? executable_->run(inputs) : runtime::run_on_reference(module_, inputs);
}

std::vector<runtime::DeviceTensor> Program::run(std::span<const runtime::DeviceTensor> inputs) const {
  GK_ASSERT(executable_);
  return executable_->run(inputs, {.waits = true});
}

}  // namespace gk::api
