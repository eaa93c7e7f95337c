// Measures the tensors that layers read. The target reduces them, so only a few vectors reach the host.
#pragma once

#include <vector>

#include "quantize/layers.h"

namespace gk::quantize {

/// Of one item of a batch, for each channel.
struct Extremes {
  std::vector<float> low;
  std::vector<float> high;
  std::vector<float> sum;
  double rows = 0;  ///< How many values each channel had.
};

struct Statistics {
  std::vector<Extremes> items;  ///< Empty if the tensor was not measured, or never had an element.
  /// For each channel, its largest weight in any reader, as a share of the largest of the same output.
  std::vector<double> weight;
};

struct Calibration {
  std::vector<Statistics> sources;
  /// By layer: of its result, if that is a shortcut.
  std::vector<Statistics> shortcuts;
  /// The outputs for each set of inputs, if they were asked for.
  std::vector<std::vector<Tensor>> outputs;
};

/// The result of a convolution with its bias, if a residual sum alone reads it, and does so only after a
/// longer branch; else null. Such a value has to wait in memory.
Value find_shortcut(Value product);

/// Throws invalid_input if the data leads to a NaN or an infinity.
Calibration calibrate(const ir::Module& module, const Options& options, bool keep_outputs);

}  // namespace gk::quantize
