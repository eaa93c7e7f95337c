// Summaries of a tensor's values, for people to read.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/tensor.h"

namespace gk {

struct Statistics {
  // Of the finite elements.
  double min = 0;
  double max = 0;
  double mean = 0;
  double deviation = 0;

  std::int64_t normals = 0;  ///< Finite and not zero.
  std::int64_t zeros = 0;
  std::int64_t infinities = 0;
  std::int64_t nans = 0;

  bool all_finite() const { return infinities + nans == 0; }
};

Statistics statistics_of(const Tensor& tensor);
std::string to_string(const Statistics& statistics);
/// Those of "normal, zero, inf, nan" that occur.
std::string kinds_of_value(const Statistics& statistics);

/// The elements at each end.
std::string preview(const Tensor& tensor, std::int64_t at_each_end = 5);

/// As `all_finite` of the statistics, at the speed of memory.
bool all_finite(std::span<const float> values);

}  // namespace gk
