// Summaries of a tensor's values, for people to read.
#pragma once

#include <cstdint>
#include <string>

#include "base/tensor.h"

namespace gk::api {

struct Statistics {
  // Of the finite elements.
  double min = 0;
  double max = 0;
  double mean = 0;
  double deviation = 0;

  std::int64_t infinities = 0;
  std::int64_t nans = 0;

  bool all_finite() const { return infinities + nans == 0; }
};

Statistics statistics_of(const Tensor& tensor);
std::string to_string(const Statistics& statistics);

/// The first and last five elements.
std::string preview(const Tensor& tensor);

}  // namespace gk::api
