// Runs small graphs on the CPU target and on the reference.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "ops/builder.h"
#include "targets/cpu/target.h"

namespace gk::cpu::testing {

using ir::Fn;
using ir::Op;
using ir::Value;

/// Floats are uniform in [-1, 1), and integers in [-100, 100] before they wrap.
Tensor random_tensor(DType type, const Ints& shape, unsigned seed = 1);

/// Every instruction set that this processor has.
std::vector<Settings> all_settings();

class Graph {
 public:
  Graph() : b(module_) {}

  Value input(const Tensor& value);
  Value input(const Ints& shape, DType type = DType::f32);
  Value weight(const Ints& shape, DType type = DType::f32);
  void output(Value value);

  /// Every element must be within `tolerance` of the reference, relative to its own size plus `floor`.
  /// Integers must be equal. Returns how the kernels ran, a line each.
  std::string expect_matches(const Settings& settings, const runtime::CompileOptions& options = {}) const;
  /// On every instruction set. Returns how the kernels ran on the last.
  std::string expect_matches() const;

  const ir::Module& module() const { return module_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }

 private:
  ir::Module module_;
  std::vector<Tensor> inputs_;
  mutable std::vector<Tensor> expected_;
  unsigned seed_ = 0;

 public:
  ops::Builder b;
  double tolerance = 1e-5;
  double floor = 1;
};

void expect_close(const Tensor& actual, const Tensor& expected, double tolerance, double floor);

}  // namespace gk::cpu::testing
