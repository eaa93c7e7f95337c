// The commands that show operators, a model or its results.
#include "commands.h"

#include "api/inputs.h"
#include "api/listing/operation.h"
#include "api/stopwatch.h"
#include "base/error.h"
#include "base/statistics.h"
#include "emit.h"
#include "output.h"
#include "progress.h"

namespace gk::driver {
namespace {

void summarise(const Tensor& output, bool is_fp16) {
  const Statistics statistics = statistics_of(output);
  print("    {}\n    {}\n", preview(output), statistics);
  if (is_fp16 && !statistics.all_finite()) {
    print("    Warning: fp16 may have overflowed. verify names the node, and --calibrate keeps it wide\n");
  }
}

}  // namespace

void list_operators(const Options& options) {
  if (options.command != "op") {
    print("{}\n", join(options.command == "tf" ? tf::operator_names() : onnx::operator_names(), "\n"));
  } else if (options.model.empty()) {
    print("{}\n", join(api::operator_names(), "\n"));
  } else {
    print("{}:\n{}\n", options.model, api::to_json(api::Operation::make(options.model).attributes));
  }
}

void read(Job& job) {
  job.transform();
  emit(job.program(), job.options());
}

void params(Job& job) {
  for (const ir::Value parameter : job.program().module().parameters()) {
    print("{}: {}\n", label(api::parameter_name(parameter)), parameter->type);
  }
}

void compile(Job& job) {
  const Options& options = job.options();
  job.compile();
  if (!options.print_plan) return;
  const runtime::Executable* executable = job.program().executable();
  if (executable == nullptr)
    fail(ErrorKind::invalid_input, "ref has no kernels: use --plan with --cpu or --gpu");
  for (const kir::Plan* plan : executable->plans()) print("{}", *plan);
}

void run(Job& job) {
  job.compile();
  const std::vector<ir::Output>& outputs = job.program().module().outputs();
  for (std::size_t index = 0; index < job.data_set_count(); ++index) {
    const DataSet set = job.data_set(index);
    const Progress progress("Running");
    api::Stopwatch watch;
    const std::vector<Tensor> results = job.program().run(set.inputs);
    print("{}: ran in {:.3f}ms\n", set.name, watch.lap() * 1e3);
    for (std::size_t i = 0; i < results.size(); ++i) {
      print("  {}: {}\n", label(outputs[i].name), api::describe(results[i].type(), results[i].shape()));
      if (results[i].size() > 0) summarise(results[i], job.program().is_fp16());
    }
  }
}

}  // namespace gk::driver
