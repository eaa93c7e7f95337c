// Quantizing through the C++ interface, and so the C one, under MIGraphX's names.
#include <gmock/gmock.h>

#include <cmath>
#include <migraphx/migraphx.hpp>
#include <utility>

namespace {

using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

const migraphx::shape kMatrix(migraphx_shape_float_type, {32, 32});

std::vector<float> wave(float frequency) {
  std::vector<float> values(kMatrix.elements());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = std::sin(frequency * static_cast<float>(i * i));
  return values;
}

class CppQuantize : public testing::Test {
 protected:
  static migraphx::program layer() {
    const migraphx::program program;
    migraphx::module main = program.get_main_module();
    const migraphx::instruction weights = main.add_literal(kMatrix, wave(0.3F).data());
    main.add_return(main.add_instruction("dot", {main.add_parameter("x", kMatrix), weights}));
    return program;
  }

  void expect_close(const migraphx::program& program, const char* type, float tolerance) const {
    EXPECT_THAT(migraphx::get_quantization_report(program), HasSubstr(type));
    const migraphx::program wide = layer();
    wide.compile(cpu_);
    program.compile(cpu_);
    EXPECT_THAT(program.eval(inputs_).front().as_vector<float>(),
                Pointwise(FloatNear(tolerance), wide.eval(inputs_).front().as_vector<float>()));
  }

  migraphx::target cpu_{"cpu"};
  std::vector<float> x_ = wave(0.7F);
  migraphx::program_parameters inputs_{{"x", migraphx::argument(kMatrix, x_.data())}};
};

TEST_F(CppQuantize, Int8CopiesItsCalibrationData) {
  migraphx::quantize_int8_options options;
  options.add_op_name("dot");
  options.add_calibration_data(inputs_);
  const float first = std::exchange(x_[0], NAN);
  const migraphx::program program = layer();
  migraphx::quantize_int8(program, cpu_, options);
  x_[0] = first;
  expect_close(program, R"("precision":"int8")", 0.2F);
}

TEST_F(CppQuantize, Fp8StaysWideUnderATightBudget) {
  migraphx::quantize_fp8_options options;
  options.add_calibration_data(inputs_);
  options.set_error_budget(1e-3);
  const migraphx::program program = layer();
  migraphx::quantize_fp8(program, cpu_, options);
  expect_close(program, R"("reason":"the error budget")", 1e-5F);
}

TEST_F(CppQuantize, Int4NeedsNoTarget) {
  migraphx::quantize_int4_options options;
  options.set_group_size(16);
  const migraphx::program program = layer();
  migraphx::quantize_int4_weights(program, options);
  expect_close(program, R"("precision":"int4")", 1);
}

TEST_F(CppQuantize, MissingDataIsRefused) {
  EXPECT_THAT([&] { migraphx::quantize_int8(layer(), cpu_, {}); },
              ThrowsMessage<migraphx::error>(HasSubstr("needs calibration data")));
}

}  // namespace
