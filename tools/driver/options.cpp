#include "options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>

#include "base/error.h"

namespace gk::driver {
namespace {

using Words = std::vector<std::string>;

/// The flags that need more parsing than CLI11 gives them.
struct RawFlags {
  Words input_dims;
  Words dim_params;
};

struct Command {
  const char* name;
  const char* summary;
  const char* example;
};

constexpr Command kCommands[] = {
    {"read", "Print a model's graph", "read model.onnx --optimize"},
    {"params", "List a model's inputs", "params model.onnx"},
    {"compile", "Compile a model and report on it",
     "compile model.onnx --gpu --arch sm_90a --fp16 --dump-kernels out"},
    {"run", "Run a model and summarise its outputs", "run model.onnx --input-dim @image 1 3 224 224"},
    {"time", "Time a model", "time model.onnx --cpu -n 20"},
    {"perf", "Time a model and each of its kernels", "perf model.onnx --gpu --fp16 --batch 64"},
    {"verify", "Check results against a folder's expected outputs, or else against the reference",
     "verify test_folder --gpu --fp16"},
    {"selftest", "Check every family of kernels against the reference, and print a report",
     "selftest > report.txt"},
    {"onnx", "List the ONNX operators that can be imported", "onnx"},
    {"tf", "List the TensorFlow operators that can be imported", "tf"},
};

void add_model_flags(CLI::App& app, Options& options, RawFlags& raw) {
  app.add_option("MODEL", options.model, "An ONNX file, or a folder with model.onnx and test_data_set_N/");
  app.option_defaults()->group("Model");
  app.add_flag_callback(
      "--onnx", [&] { options.format = "onnx"; }, "The model is in ONNX format (the default)");
  app.add_flag_callback(
      "--tf", [&] { options.format = "tf"; },
      "The model is a frozen TensorFlow graph (the default for *.pb)");
  app.add_flag("--nhwc,--nchw")->description("Ignored: each node of a TensorFlow graph states its layout");
  app.add_option("--output-names", options.output_names, "The outputs of a TensorFlow graph")
      ->type_name("NODE");
  app.add_option("--input-dim", raw.input_dims, "Pin the dimensions of inputs")->type_name("@NAME D1 D2");
  app.add_option("--dim-param", raw.dim_params, "Pin dimensions by their names in the model")
      ->type_name("@NAME D");
  app.add_option("--batch", options.import.batch, "Pin the first dimension of each input that leaves it open")
      ->check(CLI::Range(1, 1 << 30).description(""));
}

void add_precision_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Precision");
  auto* fp16 = app.add_flag_callback(
      "--fp16", [&] { options.half = DType::f16; }, "Store tensors in fp16 where that is safe");
  app.add_flag_callback(
         "--bf16", [&] { options.half = DType::bf16; }, "Store tensors in bf16")
      ->excludes(fp16);
  app.add_flag("--calibrate", options.calibrate,
               "Measure ranges on the inputs, and keep wide what would overflow");
  std::vector<CLI::Option*> narrow;
  const auto add_narrow = [&](const char* name, quantize::Precision precision, const char* help) {
    auto* flag = app.add_flag_callback(name, [&options, precision] { options.narrow = precision; }, help);
    for (CLI::Option* other : narrow) flag->excludes(other);
    narrow.push_back(flag);
  };
  add_narrow("--int8", quantize::Precision::int8, "Run products in int8, calibrated on the test data");
  add_narrow("--fp8", quantize::Precision::fp8, "Run products in fp8, calibrated on the test data");
  add_narrow("--int4-weights", quantize::Precision::int4, "Store the weights of matrix products in 4 bits");
  app.add_option("--calibration-data", options.calibration_folder, "Calibrate on a folder's test_data_set_N/")
      ->type_name("DIR");
  app.add_option("--error-budget", options.error_budget,
                 "Keep layers wide until the relative RMS error is this");
  app.add_option("--group-size", options.group_size, "The rows of 4-bit weights that share a scale (128)")
      ->needs(narrow.back());
}

void add_target_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Target (default: the GPU if there is one, else the CPU)");
  auto* gpu = app.add_flag_callback("--gpu", [&] { options.target = "gpu"; }, "Generated GPU kernels");
  auto* cpu =
      app.add_flag_callback("--cpu", [&] { options.target = "cpu"; }, "Vectorised, threaded CPU kernels");
  app.add_flag_callback(
         "--ref", [&] { options.target = "ref"; }, "The slow reference interpreter")
      ->excludes(gpu)
      ->excludes(cpu->excludes(gpu));
  app.add_flag_callback(
      "--disable-fast-math", [&] { options.compile.fast_math = false; }, "Use exact exp, tanh and division");
  app.add_flag("--enable-offload-copy", options.offload_copy,
               "When timing, copy inputs and outputs in each run");
  app.add_flag("--exhaustive-tune", options.compile.exhaustive_tune, "Choose kernels by timing them");
  app.add_option("--dump-kernels", options.compile.dump_folder, "Write generated GPU kernels to a folder")
      ->type_name("DIR");
}

void add_input_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Inputs (default: the test data, else generated)");
  app.add_option("--fill0", options.fill0, "Fill inputs with 0")->type_name("NAME");
  app.add_option("--fill1", options.fill1, "Fill inputs with 1")->type_name("NAME");
}

void add_roofline_flags(CLI::App& app, Options& options) {
  app.add_flag("-d,--detailed", options.detailed, "Name the model's nodes in each kernel");
  app.add_flag("--in-order", options.in_order, "List kernels in running order, not the worst loss first");
  const CLI::Validator positive = CLI::Range(1e-6, 1e9).description("");
  app.add_option("--peak-tflops", options.peak_teraflops, "The device's arithmetic limit")->check(positive);
  app.add_option("--peak-gbs", options.peak_gigabytes, "The device's memory bandwidth")->check(positive);
}

void add_tolerance_flags(CLI::App& app, Tolerance& tolerance) {
  app.option_defaults()->group("Tolerance");
  const auto add = [&](const char* name, std::optional<double>& value, const char* help) {
    app.add_option_function<double>(
        name,
        [&value, name](double given) {
          if (given >= 0) {
            value = given;
          } else {
            fail(ErrorKind::invalid_input, "{} must be 0 or more, but is {}", name, given);
          }
        },
        help);
  };
  add("--rms-tol", tolerance.rms, "Of |got - want| / |want| over an output: 1e-3, or 1e-2 in half precision");
  add("--atol", tolerance.absolute, "Also require |got - want| <= atol + rtol * |want| of each element");
  add("--rtol", tolerance.relative, "See --atol");
}

void add_flags(CLI::App& app, Options& options, RawFlags& raw) {
  const std::string& command = app.get_name();
  if (command == "onnx" || command == "tf") {
    app.add_flag("-l,--list")->description("List them (the default)");
    return;
  }
  if (command == "selftest") {
    auto* gpu = app.add_flag("--gpu")->description("Check the GPU's kernels (the default)");
    app.add_flag_callback("--cpu", [&] { options.target = "cpu"; }, "Check the CPU's")->excludes(gpu);
    return;
  }
  add_model_flags(app, options, raw);
  if (command == "params") return;
  add_precision_flags(app, options);
  add_target_flags(app, options);
  add_input_flags(app, options);
  app.option_defaults()->group("Options");
  if (command == "read" || command == "compile") {
    app.add_flag("-O,--optimize", options.optimize,
                 "Simplify the graph (compiling always does, but for ref)");
    app.add_flag("--text", options.print_text, "Print the graph (reading always does)");
    app.add_option("-o,--output", options.output_file, "Write the graph to a file")->type_name("FILE");
  }
  if (command == "compile") {
    app.add_flag("--plan", options.print_plan, "Print the fused kernels");
    app.add_option("--arch", options.architecture, "Compile for a GPU architecture, with no device")
        ->type_name("sm_90a");
  }
  if (command == "time" || command == "perf") {
    app.add_option("-n,--iterations", options.iterations, "The number of timed runs (100)")
        ->check(CLI::Range(1, 1 << 24).description(""));
  }
  if (command == "perf") add_roofline_flags(app, options);
  if (command == "verify") add_tolerance_flags(app, options.tolerance);
}

std::optional<std::int64_t> parse_integer(const std::string& word) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

/// A list swallows a MODEL that follows it.
void recover_model(Options& options, RawFlags& raw) {
  for (Words* list :
       {&raw.input_dims, &raw.dim_params, &options.fill0, &options.fill1, &options.output_names}) {
    if (options.model.empty() && list->size() > 1 && !parse_integer(list->back())) {
      options.model = list->back();
      list->pop_back();
    }
  }
  if (options.model.empty())
    fail(ErrorKind::invalid_input, "name a model: graphkiln {} MODEL", options.command);
}

/// Reads "@a 1 2 @b 3".
std::map<std::string, Ints> parse_named_sizes(const Words& words, const char* flag) {
  std::map<std::string, Ints> named;
  Ints* sizes = nullptr;
  for (const std::string& word : words) {
    if (word.starts_with('@')) {
      sizes = &(named[word.substr(1)] = {});
      continue;
    }
    if (sizes == nullptr)
      fail(ErrorKind::invalid_input, "{} expects @NAME first, but got {}", flag, quote(word));
    const std::int64_t size = parse_integer(word).value_or(-1);
    if (size < 0) {
      fail(ErrorKind::invalid_input, "{} expects a size of 0 or more, but got {}", flag, quote(word));
    }
    sizes->push_back(size);
  }
  return named;
}

void complete(Options& options, RawFlags& raw) {
  recover_model(options, raw);
  options.import.input_dims = parse_named_sizes(raw.input_dims, "--input-dim");
  for (const auto& [name, sizes] : parse_named_sizes(raw.dim_params, "--dim-param")) {
    if (sizes.size() != 1) {
      fail(ErrorKind::invalid_input, "--dim-param expects one size for {}, but got {}", quote(name),
           sizes.size());
    }
    options.import.dim_params[name] = sizes[0];
  }
  if (!options.narrow && (options.error_budget || !options.calibration_folder.empty()))
    fail(ErrorKind::invalid_input,
         "--error-budget and --calibration-data need --int8, --fp8 or --int4-weights");
  if (options.calibrate && !options.half)
    fail(ErrorKind::invalid_input, "--calibrate needs --fp16 or --bf16");
  if (!options.architecture.empty() || !options.compile.dump_folder.empty()) {
    if (options.target.empty()) options.target = "gpu";
    if (options.target != "gpu") fail(ErrorKind::invalid_input, "--arch and --dump-kernels need --gpu");
  }
}

}  // namespace

std::optional<Options> parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Compiles ONNX models and runs them on a GPU or the CPU.", "graphkiln");
  app.set_version_flag("-v,--version", "graphkiln " GRAPHKILN_VERSION);
  app.footer("See the flags of a command with: graphkiln COMMAND --help");
  app.require_subcommand(0, 1);
  Options options;
  RawFlags raw;
  Words names;
  for (const Command& command : kCommands) {
    CLI::App& subcommand = *app.add_subcommand(command.name, command.summary);
    add_flags(subcommand, options, raw);
    subcommand.footer(format("Example:\n  graphkiln {}", command.example));
    names.emplace_back(command.name);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) {
      fail(ErrorKind::invalid_input, "{} (see graphkiln {} --help)", error.what(),
           app.get_subcommands()[0]->get_name());
    }
  }
  if (app.get_subcommands().empty()) {
    fail(ErrorKind::invalid_input, "expected a command ({}){}; see graphkiln --help", join(names),
         argc > 1 ? ", but got " + quote(argv[1]) : "");
  }
  options.command = app.get_subcommands()[0]->get_name();
  if (app.get_subcommands()[0]->get_option_no_throw("MODEL") != nullptr) complete(options, raw);
  return options;
}

}  // namespace gk::driver
