// Turns the layers of a model into narrow products. See docs/quantization.md.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"
#include "runtime/target.h"

namespace gk::quantize {

enum class Precision : std::uint8_t { int8, fp8, int4 };
std::string_view to_string(Precision precision);

/// One tensor for each parameter of a module.
using Inputs = std::vector<Tensor>;

struct Options {
  Precision precision = Precision::int8;
  /// Where calibration runs; null for `ref`.
  std::shared_ptr<runtime::Target> target;
  /// Whether the target is faster if no two neighbouring int8 weights add up to more than one can be.
  bool bounds_pairs = false;
  std::vector<Inputs> calibration;
  bool is_generated = false;  ///< The calibration data, or some of it.
  /// The operators to quantize, as "dot" and "convolution". Empty for all.
  std::vector<std::string> op_names;
  /// The relative RMS error that no output may exceed on the calibration data. Infinity measures nothing.
  std::optional<double> error_budget;
  /// The most rows of 4-bit weights that share a scale.
  std::int64_t group_size = 128;

  /// Whether the error of the outputs is measured. For int8 it is even with no budget.
  bool is_checked() const {
    return error_budget ? std::isfinite(*error_budget) : precision == Precision::int8;
  }
  bool needs_calibration() const { return is_checked() || precision != Precision::int4; }
};

struct LayerReport {
  std::string name;
  std::string op;
  std::string precision;        ///< "int8", "fp8" or "int4"; or for a wide layer "fp32", "fp16" or "bf16".
  std::optional<double> error;  ///< Of the outputs, when this layer alone is narrow.
  std::string reason;           ///< Why it is wide.
};

struct Report {
  std::vector<LayerReport> layers;
  std::optional<double> error;  ///< Of the outputs, on the calibration data.
  std::vector<std::string> notes;
};

/// A table with a line for each layer.
std::string to_string(const Report& report);

/// Leaves `module` optimized and quantized; or as it was, if it throws. The inputs must fit the module.
Report quantize(ir::Module& module, const Options& options);

/// Makes each fp8 parameter and output fp32, with a convert inside the module.
void autocast_fp8(ir::Module& module);

}  // namespace gk::quantize
