#pragma once

#include <string>

#include "base/tensor.h"
#include "options.h"

namespace gk::driver {

struct Comparison {
  bool agrees = false;
  /// Whether NaN or infinity stands where something else was expected.
  bool overflowed = false;
  std::string account;
};

/// `tolerance.rms` must be set. NaN and infinity agree only with themselves.
Comparison compare(const Tensor& got, const Tensor& want, const Tolerance& tolerance);

}  // namespace gk::driver
