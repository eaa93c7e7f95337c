// Chooses how an activation is held in 8 bits.
#pragma once

#include <optional>
#include <vector>

#include "quantize/calibrate.h"

namespace gk::quantize {

/// In channel c, real = (stored - zero[c]) * step[c]. A layer folds both into its weights and bias, so they
/// cost nothing when it runs.
struct Encoding {
  DType type = DType::u8;
  std::vector<double> step;
  std::vector<double> zero;  ///< Integers. Empty if all are 0.
  std::vector<double> mean;  ///< Of the real values.
};

struct Usage {
  bool padded = false;    ///< A reader pads it with stored zeros, so they must mean 0.
  bool residual = false;  ///< It is also added to a later result as it is.
  bool one_step = false;  ///< What makes it can scale all channels only alike.
};

/// Nothing if the tensor was 0 throughout, which tells nothing of its range.
std::optional<Encoding> choose_encoding(const Statistics& statistics, Precision precision, Usage usage);

}  // namespace gk::quantize
