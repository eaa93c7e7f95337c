#include "options.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"
#include "sizes.h"

namespace gk::driver {
namespace {

/// The flags that need more parsing than CLI11 gives them.
struct RawFlags : SizeFlags {
  Words argument_files;
};

struct Command {
  const char* name;
  const char* summary;
  const char* examples;  ///< A line each.
};

constexpr Command kCommands[] = {
    {"read", "Print a model's graph, or write it in another form",
     "read model.onnx --optimize\nread model.onnx --graphviz --brief -o model.dot"},
    {"params", "List a model's inputs", "params model.onnx\nparams model.onnx --dim-param @sequence 128"},
    {"compile", "Compile a model, report on it, and perhaps save it",
     "compile model.onnx --gpu --fp16 -o model.mxr\ncompile model.onnx --arch sm_90a --dump-kernels out"},
    {"run", "Run a model and summarise its outputs",
     "run model.onnx --input-dim @image 1 3 224 224\nrun model.mxr --load-arg @image input_0.pb"},
    {"time", "Time a model", "time model.onnx --cpu -n 20"},
    {"perf", "Time a model, each of its instructions, and each operator",
     "perf model.onnx --gpu --fp16 --batch 64\nperf model.mxr --detailed --in-order"},
    {"trace", "Record when each instruction runs, for Perfetto and outside profilers",
     "trace model.onnx --gpu --fp16 -o trace.json"},
    {"verify", "Check results against a folder's expected outputs, or else against the reference",
     "verify test_folder --gpu --fp16\nverify model.onnx --gpu --bisect --rms-tol 1e-4"},
    {"serve", "Serve a model over HTTP, from replicas on Ray Serve", "serve model.onnx --replicas 2"},
    {"op", "List the operators that programs are built from, or show one's attributes",
     "op --list\nop convolution"},
    {"selftest", "Check every family of kernels against the reference, and print a report",
     "selftest > report.txt"},
    {"onnx", "List the ONNX operators that can be imported", "onnx"},
    {"tf", "List the TensorFlow operators that can be imported", "tf"},
};

void add_model_flags(CLI::App& app, Options& options, RawFlags& raw) {
  app.add_option("MODEL", options.model,
                 "A model or saved program, or a folder with model.onnx and test_data_set_N/");
  app.option_defaults()->group("Model");
  app.add_flag_callback(
      "--onnx", [&] { options.format = "onnx"; }, "The model is in ONNX format (the default)");
  app.add_flag_callback(
      "--tf", [&] { options.format = "tf"; },
      "The model is a frozen TensorFlow graph (the default for *.pb)");
  app.add_flag_callback(
      "--migraphx,--migraphx-json", [&] { options.format = "saved"; },
      "The file is a saved program, in either format (the default if it starts as one)");
  app.add_flag("--skip-unknown-operators", options.import.skip_unknown_operators,
               "Keep ONNX operators that graphkiln lacks as placeholders, to read the rest");
  app.add_option("-t,--trim", options.trim, "Drop the last N instructions, counting @return")
      ->type_name("N")
      ->check(CLI::Range(0, 1 << 30).description(""));
  app.add_flag("-O,--optimize", options.optimize, "Simplify the graph (compiling always does, but for ref)");
  app.add_option("-p,--apply-pass", options.passes, "Apply one pass, such as simplify or fold_into_weights")
      ->type_name("NAME");
  app.add_flag("--debug-symbols")->description("Ignored: the names of the model's nodes are always kept");
  app.add_flag("--nhwc,--nchw")->description("Ignored: each node of a TensorFlow graph states its layout");
  app.add_option("--output-names", options.output_names, "The outputs of a TensorFlow graph")
      ->type_name("NODE");
  app.option_defaults()->group("Sizes (default: open dimensions stay open)");
  app.add_option("--input-dim", raw.input_dims, "Pin the dimensions of inputs")->type_name("@NAME D1 D2");
  app.add_option("--dim-param", raw.dim_params, "Pin dimensions by their names in the model, or give a RANGE")
      ->type_name("@NAME D");
  app.add_option("--batch", options.batch, "Pin the first dimension of each input that leaves it open")
      ->check(CLI::Range(1, 1 << 30).description(""));
  app.add_option("--dyn-input-dim", raw.dyn_input_dims, "Pin some dimensions of inputs, and open the others")
      ->type_name("@NAME \"[RANGE,3,224]\"");
  app.add_option("--default-dyn-dim", raw.default_dyn_dim,
                 "Typical sizes of open dimensions, as \"{min:1,max:64,optimals:[8]}\"")
      ->type_name("RANGE");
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

void add_device_flag(CLI::App& app, Options& options) {
  app.add_option("--device", options.device, "The number of the GPU")
      ->check(CLI::Range(0, 1 << 16).description(""));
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
  add_device_flag(app, options);
}

void add_compile_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Compiling");
  app.add_flag_callback(
      "--disable-fast-math", [&] { options.compile.fast_math = false; }, "Use exact exp, tanh and division");
  app.add_flag("--enable-offload-copy", options.offload_copy,
               "Copy inputs and outputs between host and device in each run");
  app.add_flag("--exhaustive-tune", options.compile.exhaustive_tune, "Choose kernels by timing them");
  app.add_option("--dump-kernels", options.compile.dump_folder, "Write generated GPU kernels to a folder")
      ->type_name("DIR");
}

void add_input_flags(CLI::App& app, Options& options, RawFlags& raw) {
  app.option_defaults()->group("Inputs (default: the test data, else generated)");
  app.add_option("--fill0", options.fill0, "Fill inputs with 0")->type_name("NAME");
  app.add_option("--fill1", options.fill1, "Fill inputs with 1")->type_name("NAME");
  app.add_option("--load-arg", raw.argument_files, "Read inputs from saved arguments or ONNX tensors (*.pb)")
      ->type_name("@NAME FILE");
}

void add_output_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Writing the program");
  app.add_option("-o,--output", options.output_file,
                 "The file; with no form, binary, but for *.txt and *.json")
      ->type_name("FILE");
  const auto add = [&](const char* name, Form form, const char* help) {
    app.add_flag_callback(name, [&options, form] { options.form = form; }, help);
  };
  add("--text", Form::text, "As instructions, a line each");
  add("--binary", Form::binary, "As a saved program, in msgpack");
  add("--json", Form::json, "As a saved program, in JSON");
  add("-g,--graphviz", Form::graphviz, "As a graph for dot");
  app.add_flag("--brief", options.brief, "Leave attributes out of that graph");
  add("--cpp", Form::cpp, "As C++ that builds it");
  add("--py,--python", Form::python, "As Python that builds it");
  add("--netron", Form::netron, "As an ONNX file to look at in Netron");
}

void add_search_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Finding where a mismatch starts");
  std::vector<CLI::Option*> earlier;
  const auto add = [&](const char* name, SearchKind kind, const char* help) {
    CLI::Option* flag = app.add_flag_callback(name, [&options, kind] { options.search = kind; }, help);
    for (CLI::Option* other : earlier) flag->excludes(other);
    earlier.push_back(flag);
  };
  add("-i,--per-instruction", SearchKind::per_instruction, "Check each instruction alone");
  add("-r,--reduce", SearchKind::reduce, "Check the graph up to each instruction");
  add("-b,--bisect", SearchKind::bisect, "Halve the graph until one instruction is left");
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
  if (command == "serve") return;  // The Python package reads its flags.
  if (command == "onnx" || command == "tf" || command == "op") {
    app.add_flag("-l,--list")->description("List them (the default)");
    if (command == "op") app.add_option("NAME", options.model, "An operator");
    return;
  }
  if (command == "selftest") {
    auto* gpu = app.add_flag("--gpu")->description("Check the GPU's kernels (the default)");
    app.add_flag_callback("--cpu", [&] { options.target = "cpu"; }, "Check the CPU's")->excludes(gpu);
    add_device_flag(app, options);
    return;
  }
  add_model_flags(app, options, raw);
  if (command == "params") return;
  add_precision_flags(app, options);
  add_target_flags(app, options);
  if (command != "read") add_compile_flags(app, options);
  add_input_flags(app, options, raw);
  if (command != "trace") add_output_flags(app, options);
  app.option_defaults()->group("Options");
  if (command == "trace") {
    app.alias("roctx");
    app.add_option("-o,--output", options.trace_file, "Write the events to a file")->type_name("FILE");
  }
  if (command == "compile") {
    app.add_flag("--plan", options.print_plan, "Print the fused kernels");
    app.add_option("--arch", options.architecture, "Compile for a GPU architecture, with no device")
        ->type_name("sm_90a|gfx942");
  }
  if (command == "time" || command == "perf" || command == "trace") {
    app.add_option_function<int>(
           "-n,--iterations", [&](int count) { options.iterations = count; },
           "The number of timed runs (100; for trace, 1)")
        ->check(CLI::Range(1, 1 << 24).description(""));
  }
  if (command == "perf") add_roofline_flags(app, options);
  if (command == "verify") {
    add_tolerance_flags(app, options.tolerance);
    add_search_flags(app, options);
  }
}

/// A list swallows a MODEL that follows it.
void recover_model(Options& options, RawFlags& raw) {
  const auto is_size = [](const std::string& word) {
    return parse_integer(word) || word.ends_with('}') || word.ends_with(' ');
  };
  for (Words* list : {&raw.input_dims, &raw.dim_params, &raw.dyn_input_dims, &raw.argument_files,
                      &options.fill0, &options.fill1, &options.output_names, &options.passes}) {
    if (options.model.empty() && list->size() > 1 && !is_size(list->back()) &&
        (list != &raw.argument_files || list->size() % 2 == 1)) {
      options.model = list->back();
      list->pop_back();
    }
  }
  if (options.model.empty())
    fail(ErrorKind::invalid_input, "name a model: graphkiln {} MODEL", options.command);
}

/// With -o alone, a program is saved, unless the file's name asks for text.
void choose_form(Options& options) {
  const std::string& file = options.output_file;
  if (options.form) return;
  if (!file.empty()) {
    options.form = Form::binary;
    if (file.ends_with(".txt")) options.form = Form::text;
    if (file.ends_with(".json")) options.form = Form::json;
  } else if (options.command == "read") {
    options.form = Form::text;
  }
}

void complete(Options& options, RawFlags& raw) {
  recover_model(options, raw);
  apply_size_flags(raw, options);
  choose_form(options);
  for (const auto& [name, files] : parse_named(raw.argument_files, "--load-arg")) {
    if (files.size() != 1)
      fail(ErrorKind::invalid_input, "--load-arg expects one file for {}, but got {}", quote(name),
           files.size());
    options.argument_files[name] = files[0];
  }
  if (options.device != 0 && options.target.empty()) options.target = "gpu";
  if (!options.narrow && (options.error_budget || !options.calibration_folder.empty()))
    fail(ErrorKind::invalid_input,
         "--error-budget and --calibration-data need --int8, --fp8 or --int4-weights");
  if (options.search == SearchKind::per_instruction && !options.calibration_folder.empty())
    fail(ErrorKind::invalid_input,
         "--per-instruction calibrates on each instruction's own operands: drop --calibration-data");
  if (options.calibrate && !options.half)
    fail(ErrorKind::invalid_input, "--calibrate needs --fp16 or --bf16");
  if (!options.architecture.empty() || !options.compile.dump_folder.empty()) {
    if (options.target.empty()) options.target = "gpu";
    if (options.target != "gpu") fail(ErrorKind::invalid_input, "--arch and --dump-kernels need --gpu");
  }
}

std::string list_examples(std::string_view lines) {
  std::string text = lines.find('\n') == std::string_view::npos ? "Example:" : "Examples:";
  for (const std::string& line : CLI::detail::split(std::string(lines), '\n'))
    text += "\n  graphkiln " + line;
  return text;
}

/// CLI11 would split a word in brackets at its commas.
Words shield_brackets(int argc, const char* const* argv) {
  Words words(argv + 1, argv + argc);
  for (std::string& word : words) {
    if (word.starts_with('[') && word.ends_with(']')) word += ' ';
  }
  return words;
}

}  // namespace

std::optional<Options> parse_command_line(int argc, const char* const* argv) {
  CLI::App app("Compiles ONNX and TensorFlow models, and runs them on a GPU or the CPU.", "graphkiln");
  app.set_version_flag("-v,--version", "graphkiln " GRAPHKILN_VERSION);
  app.footer("See the flags of a command with: graphkiln COMMAND --help");
  app.require_subcommand(0, 1);
  Options options;
  RawFlags raw;
  Words names;
  for (const Command& command : kCommands) {
    CLI::App& subcommand = *app.add_subcommand(command.name, command.summary);
    add_flags(subcommand, options, raw);
    subcommand.footer(list_examples(command.examples));
    names.emplace_back(command.name);
  }
  try {
    const Words words = shield_brackets(argc, argv);
    app.parse(Words(words.rbegin(), words.rend()));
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
