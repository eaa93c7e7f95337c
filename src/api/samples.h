// Small graphs that between them need every family of kernels.
#pragma once

#include <string>
#include <vector>

#include "ir/module.h"

namespace gk::api {

/// A graph with one open size.
struct Sample {
  std::string name;
  ir::Module module;
  /// The values at which to run it. The last one fills the largest GPU.
  Ints sizes;

  /// Seeded.
  std::vector<Tensor> inputs(std::int64_t size) const;
};

std::vector<Sample> kernel_samples();

/// A product, a convolution, attention and a sum, each with one size, at which it shows a GPU's speed.
std::vector<Sample> speed_samples();

}  // namespace gk::api
