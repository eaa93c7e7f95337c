#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "import/onnx/import.h"
#include "quantize/quantize.h"
#include "runtime/target.h"

namespace gk::driver {

struct Tolerance {
  std::optional<double> rms;
  std::optional<double> absolute;
  std::optional<double> relative;
};

/// How a program is written out.
enum class Form : std::uint8_t { text, json, binary, graphviz, cpp, python, netron };

/// How `verify` narrows a mismatch down.
enum class SearchKind : std::uint8_t { none, per_instruction, reduce, bisect };

/// What the command line asks for.
struct Options {
  std::string command;
  std::string model;   ///< For `op`, the operator's name.
  std::string format;  ///< "onnx", "tf" or "saved"; empty to go by the file.
  onnx::ImportOptions import;
  std::vector<std::string> output_names;
  std::size_t trim = 0;
  std::vector<std::string> passes;

  // The sizes to run at. Unless there are ranges, `import` pins them too.
  std::int64_t batch = 0;
  std::map<std::string, Ints> input_shapes;
  bool has_ranges = false;

  std::vector<std::string> fill0;
  std::vector<std::string> fill1;
  std::map<std::string, std::string> argument_files;  ///< By input.

  std::string target;  ///< Empty for the best one present.
  std::string architecture;
  int device = 0;
  std::optional<DType> half;
  bool calibrate = false;
  std::optional<quantize::Precision> narrow;
  std::string calibration_folder;
  std::optional<double> error_budget;
  std::int64_t group_size = quantize::Options().group_size;
  bool optimize = false;
  runtime::CompileOptions compile;

  std::optional<Form> form;
  bool brief = false;
  bool print_plan = false;
  std::string output_file;
  std::string trace_file;

  std::optional<int> iterations;
  bool offload_copy = false;
  bool detailed = false;
  bool in_order = false;
  double peak_teraflops = 0;  ///< 0 for the device's own.
  double peak_gigabytes = 0;
  Tolerance tolerance;
  SearchKind search = SearchKind::none;
};

/// Gives nothing if it has answered the request itself, as for --help. Throws invalid_input for bad usage.
std::optional<Options> parse_command_line(int argc, const char* const* argv);

}  // namespace gk::driver
