#include "targets/cpu/compare.h"

#include <cmath>
#include <random>

#include "base/format.h"
#include "ref/interpreter.h"
#include "runtime/executable.h"

namespace gk::cpu::testing {

Tensor random_tensor(DType type, const Ints& shape, unsigned seed) {
  std::mt19937 engine(seed);
  Tensor tensor(type, shape);
  for (Index index = 0; index < tensor.size(); ++index) {
    if (is_float(type)) {
      tensor.set(index, std::ldexp(static_cast<double>(engine()), -31) - 1);
    } else {
      tensor.set_int(index, type == DType::boolean ? engine() % 2 : static_cast<Index>(engine() % 201) - 100);
    }
  }
  return tensor;
}

std::vector<Settings> all_settings() {
  std::vector<Settings> all;
  for (const InstructionSet set : {InstructionSet::baseline, InstructionSet::avx2, InstructionSet::avx512}) {
    if (set <= best_instruction_set()) all.push_back({.instructions = set});
  }
  return all;
}

void expect_close(const Tensor& actual, const Tensor& expected, double tolerance, double floor) {
  ASSERT_EQ(actual.type(), expected.type());
  ASSERT_EQ(actual.shape(), expected.shape());
  // A result that lies between two halves may round to either.
  if (is_half(actual.type())) tolerance += actual.type() == DType::f16 ? 0x1p-10 : 0x1p-7;
  for (Index index = 0; index < actual.size(); ++index) {
    if (!is_float(actual.type())) {
      ASSERT_EQ(actual.get_int(index), expected.get_int(index)) << "at " << index;
      continue;
    }
    const double found = actual.get(index);
    const double wanted = expected.get(index);
    if (found == wanted || (std::isnan(found) && std::isnan(wanted))) continue;
    ASSERT_TRUE(std::isfinite(wanted)) << found << " is not " << wanted << " at " << index;
    ASSERT_NEAR(found, wanted, tolerance * (std::abs(wanted) + floor)) << "at " << index;
  }
}

Value Graph::input(const Tensor& value) {
  inputs_.push_back(value);
  return b.param(format("x{}", inputs_.size()), {value.type(), to_dims(value.shape())});
}

Value Graph::input(const Ints& shape, DType type) { return input(random_tensor(type, shape, ++seed_)); }
Value Graph::weight(const Ints& shape, DType type) { return b.constant(random_tensor(type, shape, ++seed_)); }
void Graph::output(Value value) { module_.add_output(format("y{}", module_.outputs().size()), value); }

std::string Graph::expect_matches(const Settings& settings, const runtime::CompileOptions& options) const {
  if (expected_.empty()) expected_ = ref::run(module_, inputs_);
  runtime::Executable executable(module_.clone(), make_target(settings), options);
  const std::vector<Tensor> actual = executable.run(inputs_);

  std::vector<runtime::DeviceTensor> resident;
  for (const Tensor& input : inputs_)
    resident.push_back(runtime::to_device(executable.target().device(), input));
  std::string kernels;
  for (const runtime::KernelTime& kernel : executable.profile(resident)) {
    kernels += format("{}: {}\n", kernel.name, kernel.implementation);
  }
  for (std::size_t index = 0; index < actual.size(); ++index) {
    SCOPED_TRACE(format("output {} with {}", index, settings.instructions));
    expect_close(actual[index], expected_[index], tolerance, floor);
  }
  return kernels;
}

std::string Graph::expect_matches() const {
  std::string kernels;
  for (const Settings& settings : all_settings()) kernels = expect_matches(settings);
  return kernels;
}

}  // namespace gk::cpu::testing
