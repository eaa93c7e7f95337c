#pragma once

#include <cstdint>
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

/// What the command line asks for.
struct Options {
  std::string command;
  std::string model;
  std::string format;  ///< "onnx" or "tf"; empty to go by the file.
  onnx::ImportOptions import;
  std::vector<std::string> output_names;

  std::vector<std::string> fill0;
  std::vector<std::string> fill1;

  std::string target;  ///< Empty for the best one present.
  std::string architecture;
  std::optional<DType> half;
  bool calibrate = false;
  std::optional<quantize::Precision> narrow;
  std::string calibration_folder;
  std::optional<double> error_budget;
  std::int64_t group_size = quantize::Options().group_size;
  bool optimize = false;
  runtime::CompileOptions compile;

  bool print_text = false;
  bool print_plan = false;
  std::string output_file;

  int iterations = 100;
  bool offload_copy = false;
  bool detailed = false;
  bool in_order = false;
  double peak_teraflops = 0;  ///< 0 for the device's own.
  double peak_gigabytes = 0;
  Tolerance tolerance;
};

/// Gives nothing if it has answered the request itself, as for --help. Throws invalid_input for bad usage.
std::optional<Options> parse_command_line(int argc, const char* const* argv);

}  // namespace gk::driver
