// The commands that show a model or its results.
#include "commands.h"

#include <cerrno>
#include <cstring>

#include "api/inputs.h"
#include "api/statistics.h"
#include "api/stopwatch.h"
#include "base/error.h"
#include "ir/print.h"
#include "output.h"

namespace gk::driver {
namespace {

void write_file(const std::string& path, const std::string& text) {
  std::FILE* file = std::fopen(path.c_str(), "w");
  const bool written = file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size();
  const bool closed = file != nullptr && std::fclose(file) == 0;
  if (!written || !closed) fail(ErrorKind::io, "cannot write {}: {}", quote(path), std::strerror(errno));
}

void show_graph(Job& job) {
  const std::string text = ir::to_string(job.program().module());
  if (job.options().output_file.empty()) {
    print("{}", text);
  } else {
    write_file(job.options().output_file, text);
  }
}

void summarise(const Tensor& output, const Options& options) {
  const api::Statistics statistics = api::statistics_of(output);
  print("    {}\n    {}\n", api::preview(output), statistics);
  if (options.half == DType::f16 && !statistics.all_finite()) {
    print("    Warning: fp16 may have overflowed. verify names the node, and --calibrate keeps it wide\n");
  }
}

}  // namespace

void read(Job& job) {
  job.transform();
  show_graph(job);
}

void params(Job& job) {
  for (const ir::Value parameter : job.program().module().parameters()) {
    print("{}: {}\n", label(api::parameter_name(parameter)), parameter->type);
  }
}

void compile(Job& job) {
  const Options& options = job.options();
  job.compile();
  if (options.print_text || !options.output_file.empty()) show_graph(job);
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
    api::Stopwatch watch;
    const std::vector<Tensor> results = job.program().run(set.inputs);
    print("{}: ran in {:.3f}ms\n", set.name, watch.lap() * 1e3);
    for (std::size_t i = 0; i < results.size(); ++i) {
      print("  {}: {}\n", label(outputs[i].name), api::describe(results[i].type(), results[i].shape()));
      if (results[i].size() > 0) summarise(results[i], job.options());
    }
  }
}

}  // namespace gk::driver
