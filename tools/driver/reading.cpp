#include "reading.h"

#include <filesystem>

#include "base/error.h"
#include "named_passes.h"
#include "pieces.h"
#include "progress.h"
#include "saved/tensors.h"

namespace gk::driver {
namespace {

using Arguments = std::map<std::string, Tensor>;

onnx::ImportOptions with_hints(onnx::ImportOptions options, const ModelFiles& files,
                               const Arguments& loaded) {
  for (const auto& [name, tensor] : loaded) options.input_hints[name] = tensor.shape();
  if (files.data_sets.empty()) return options;
  for (const Tensor& input : read_data_set(files.data_sets[0]).inputs)
    options.positional_hints.push_back(input.shape());
  return options;
}

/// A saved program may replace itself, as it loses nothing by that.
void protect_model(const Options& options, const std::string& path) {
  const bool saves = options.form == Form::binary || options.form == Form::json;
  if (saves && format_of(options, path) == "saved") return;
  for (const std::string& output : {options.output_file, options.trace_file}) {
    if (std::error_code ignored; std::filesystem::equivalent(output, path, ignored))
      fail(ErrorKind::invalid_input, "-o would overwrite the model {}: name another file", quote(path));
  }
}

api::Program read_model(const Options& options, const ModelFiles& files, const Arguments& loaded) {
  const std::string kind = format_of(options, files.model);
  if (kind == "tf") {
    return api::Program::from_tf_file(
        files.model, {options.has_ranges ? std::map<std::string, Ints>{} : options.import.input_dims,
                      options.import.batch, options.output_names});
  }
  if (!options.output_names.empty())
    fail(ErrorKind::invalid_input, "--output-names is only for TensorFlow graphs");
  if (kind == "saved") return api::Program::load(files.model);
  return api::Program::from_onnx_file(files.model, with_hints(options.import, files, loaded));
}

}  // namespace

std::string format_of(const Options& options, const std::string& path) {
  if (!options.format.empty()) return options.format;
  if (path.ends_with(".mxr") || saved::is_saved_file(path)) return "saved";
  return tf::looks_like_graph(path) ? "tf" : "onnx";
}

Arguments read_arguments(const Options& options) {
  Arguments arguments;
  for (const auto& [name, file] : options.argument_files)
    arguments[name] =
        saved::is_saved_file(file) ? saved::load_argument(file) : onnx::read_tensor_file(file).value;
  return arguments;
}

api::Program read_program(const Options& options, const ModelFiles& files, const Arguments& loaded) {
  protect_model(options, files.model);
  const Progress progress("Reading the model");
  api::Program program = read_model(options, files, loaded);
  if (options.trim == 0 && options.passes.empty()) return program;
  ir::Module module = options.trim > 0 ? trim(program.module(), options.trim) : program.module().clone();
  for (const std::string& name : options.passes) apply_named_pass(module, name);
  return program.with_graph(std::move(module));
}

}  // namespace gk::driver
