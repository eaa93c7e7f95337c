// Finds the layers that must stay wide for the outputs to meet an error budget.
#pragma once

#include <optional>
#include <vector>

#include "quantize/rewrite.h"

namespace gk::quantize {

/// What int8 is held to when no budget is given.
inline constexpr double kDefaultBudget = 0.04;

struct Choice {
  Selection narrow;
  std::optional<double> error;                      ///< Nothing if no output can be compared.
  std::vector<std::optional<double>> layer_errors;  ///< Empty if they were not measured.
};

/// `expected` holds the wide model's outputs for each set of calibration inputs.
///
/// A budget that was given holds for every set. The default one is a share of the outputs' spread, holds for
/// three sets in four, and is given up rather than leave most layers wide.
Choice meet_budget(Rewriter& rewriter, const Options& options,
                   const std::vector<std::vector<Tensor>>& expected);

}  // namespace gk::quantize
