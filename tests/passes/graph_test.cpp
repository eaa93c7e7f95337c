#include "passes/graph_test.h"

#include <cmath>
#include <random>

#include "base/error.h"
#include "ir/print.h"
#include "passes/pipeline.h"
#include "ref/interpreter.h"

namespace gk::passes {

double relative_error(const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape() || got.type() != want.type()) return INFINITY;
  double error = 0;
  double norm = 1e-300;
  for (std::int64_t i = 0; i < want.size(); ++i) {
    const double x = got.get(i);
    const double y = want.get(i);
    if (x != y && !(std::isnan(x) && std::isnan(y))) error += (x - y) * (x - y);
    if (std::isfinite(y)) norm += y * y;
  }
  return std::sqrt(error / norm);
}

Tensor GraphTest::random_tensor(DType type, const Ints& shape, double reach) {
  std::mt19937 engine(++seed_);
  std::uniform_real_distribution<double> uniform(-reach, reach);
  Tensor tensor(type, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double value = uniform(engine);
    tensor.set(i, type == DType::boolean ? static_cast<double>(value > -reach / 2) : value);
  }
  return tensor;
}

Value GraphTest::input(const Dims& dims, DType type, double reach) {
  Ints shape;
  for (const Expr dim : dims) shape.push_back(dim.hint());
  inputs.push_back(random_tensor(type, shape, reach));
  return b.param(format("x{}", inputs.size()), {type, dims});
}

Value GraphTest::input(const Tensor& data) {
  const Value value = input(to_dims(data.shape()), data.type());
  inputs.back() = data;
  return value;
}

Value GraphTest::weight(const Ints& shape, double reach, DType type) {
  return b.constant(random_tensor(type, shape, reach));
}

Value GraphTest::conv(Value x, Value w) {
  return b.make(Op::conv, {x, w},
                {{"strides", Ints{1, 1}},
                 {"dilations", Ints{1, 1}},
                 {"before", Dims{0, 0}},
                 {"after", Dims{0, 0}},
                 {"groups", 1}});
}

std::vector<Tensor> GraphTest::finish(const Values& results) {
  for (const Value result : results) module.add_output(format("y{}", module.outputs().size()), result);
  return ref::run(module, inputs);
}

void GraphTest::expect_results(const std::vector<Tensor>& wanted, double tolerance) {
  const std::string text = to_string(module);
  const std::vector<Tensor> got = ref::run(module, inputs);
  for (std::size_t i = 0; i < wanted.size(); ++i)
    EXPECT_LE(relative_error(got[i], wanted[i]), tolerance) << text;
  passes::optimize(module);
  EXPECT_EQ(to_string(module), text);
}

void GraphTest::optimize(const Values& results, double tolerance) {
  const std::vector<Tensor> wanted = finish(results);
  passes::optimize(module);
  expect_results(wanted, tolerance);
}

std::vector<std::string> GraphTest::quantize(const Values& results, bool with_samples, DType half) {
  const std::vector<Tensor> wanted = finish(results);
  std::vector<std::vector<Tensor>> samples;
  if (with_samples) samples.push_back(inputs);
  std::vector<std::string> notes = quantize_half(module, half, samples);
  expect_results(wanted, 1e-2);
  return notes;
}

Values GraphTest::all(std::string_view name) const {
  Values found = module.sorted();
  std::erase_if(found, [&](Value value) { return operator_name(*value) != name; });
  return found;
}

Value GraphTest::only(std::string_view name) const {
  const Values found = all(name);
  if (found.size() != 1) fail(ErrorKind::internal, "expected one {} in\n{}", name, module);
  return found[0];
}

}  // namespace gk::passes
