// A fixture that builds a graph, transforms it, and compares both on the reference.
#pragma once

#include <gtest/gtest.h>

#include <string_view>
#include <vector>

#include "ops/builder.h"

namespace gk::passes {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;

/// ‖got − want‖ / ‖want‖. Equal infinities and NaNs count as no error.
double relative_error(const Tensor& got, const Tensor& want);

class GraphTest : public testing::Test {
 protected:
  /// An input, with the data to run it on: uniform in ±`reach`, at the hinted sizes.
  Value input(const Dims& dims, DType type = DType::f32, double reach = 1);
  Value input(const Tensor& data);
  Value weight(const Ints& shape, double reach = 1, DType type = DType::f32);
  Value scalar(double value) { return b.scalar(DType::f32, value); }
  Value apply(Fn fn, Value x) { return b.map(fn, {x}); }
  Value conv(Value x, Value w);

  /// These make `results` the outputs, run the pass, and expect the same results and that a further
  /// optimization changes nothing.
  void optimize(const Values& results, double tolerance = 1e-5);
  std::vector<std::string> quantize(const Values& results, bool with_samples = false,
                                    DType half = DType::f16);

  /// Live instructions by their name in the text form.
  Values all(std::string_view name) const;
  int count(std::string_view name) const { return static_cast<int>(all(name).size()); }
  /// Throws unless there is exactly one.
  Value only(std::string_view name) const;

  const Expr batch = Expr::symbol("batch", {}, 2);
  const Expr length = Expr::symbol("length", {}, 5);
  ir::Module module;
  ops::Builder b{module, "node"};
  std::vector<Tensor> inputs;

 private:
  Tensor random_tensor(DType type, const Ints& shape, double reach);
  std::vector<Tensor> finish(const Values& results);
  void expect_results(const std::vector<Tensor>& wanted, double tolerance);

  unsigned seed_ = 0;
};

}  // namespace gk::passes
