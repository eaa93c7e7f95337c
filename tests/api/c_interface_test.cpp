#include <gmock/gmock.h>
#include <graphkiln/graphkiln.h>

#include <array>

#include "negate_model.h"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;

#define ASSERT_OK(call) ASSERT_EQ(call, graphkiln_status_success) << graphkiln_last_error()

TEST(CInterface, ErrorsHaveAStatusAndAMessage) {
  graphkiln_program_t program = nullptr;
  EXPECT_EQ(graphkiln_parse_onnx(&program, "absent.onnx", nullptr), graphkiln_status_io_error);
  EXPECT_THAT(graphkiln_last_error(), HasSubstr("absent.onnx"));
  EXPECT_EQ(graphkiln_parse_onnx_buffer(&program, "<html>", 6, nullptr), graphkiln_status_invalid_model);
  EXPECT_EQ(program, nullptr);

  graphkiln_target_t target = nullptr;
  EXPECT_EQ(graphkiln_target_create(&target, "tpu"), graphkiln_status_unknown_target);
  EXPECT_EQ(graphkiln_target_create(&target, nullptr), graphkiln_status_bad_param);
  EXPECT_EQ(graphkiln_target_create(nullptr, "ref"), graphkiln_status_bad_param);
  EXPECT_EQ(graphkiln_program_compile(nullptr, nullptr, nullptr), graphkiln_status_bad_param);
  EXPECT_EQ(graphkiln_program_destroy(nullptr), graphkiln_status_success);
}

TEST(CInterface, ShapesKnowTheirLayout) {
  const std::array<size_t, 2> lengths{2, 3};
  const std::array<size_t, 2> strides{1, 4};
  graphkiln_shape_t shape = nullptr;
  EXPECT_EQ(graphkiln_shape_create_with_strides(&shape, graphkiln_shape_half_type, lengths.data(), 2,
                                                strides.data(), 1),
            graphkiln_status_bad_param);
  ASSERT_OK(graphkiln_shape_create_with_strides(&shape, graphkiln_shape_half_type, lengths.data(), 2,
                                                strides.data(), 2));
  size_t value = 0;
  ASSERT_OK(graphkiln_shape_bytes(&value, shape));
  EXPECT_EQ(value, 20);
  ASSERT_OK(graphkiln_shape_index(&value, shape, 4));
  EXPECT_EQ(value, 5);
  EXPECT_EQ(graphkiln_shape_index(&value, shape, 6), graphkiln_status_bad_param);
  bool standard = true;
  ASSERT_OK(graphkiln_shape_standard(&standard, shape));
  EXPECT_FALSE(standard);
  graphkiln_shape_destroy(shape);
}

TEST(CInterface, RunsOnBorrowedBuffersWithDefaultOptions) {
  graphkiln_program_t program = nullptr;
  graphkiln_target_t target = nullptr;
  ASSERT_OK(graphkiln_parse_onnx_buffer(&program, kNegateModel.data(), kNegateModel.size(), nullptr));
  ASSERT_OK(graphkiln_target_create(&target, "cpu"));
  ASSERT_OK(graphkiln_program_compile(program, target, nullptr));
  graphkiln_target_destroy(target);

  graphkiln_program_parameter_shapes_t shapes = nullptr;
  const_graphkiln_shape_t shape = nullptr;
  ASSERT_OK(graphkiln_program_get_parameter_shapes(&shapes, program));
  ASSERT_OK(graphkiln_program_parameter_shapes_get(&shape, shapes, "x"));
  std::array<float, 2> x{1.5F, -2};
  graphkiln_argument_t argument = nullptr;
  graphkiln_program_parameters_t parameters = nullptr;
  ASSERT_OK(graphkiln_argument_create(&argument, shape, x.data()));
  ASSERT_OK(graphkiln_program_parameters_create(&parameters));
  ASSERT_OK(graphkiln_program_parameters_add(parameters, "x", argument));
  graphkiln_argument_destroy(argument);
  graphkiln_program_parameter_shapes_destroy(shapes);

  graphkiln_arguments_t results = nullptr;
  ASSERT_OK(graphkiln_program_run(&results, program, parameters));
  graphkiln_program_parameters_destroy(parameters);
  graphkiln_program_destroy(program);

  const_graphkiln_argument_t result = nullptr;
  char* buffer = nullptr;
  EXPECT_EQ(graphkiln_arguments_get(&result, results, 1), graphkiln_status_bad_param);
  ASSERT_OK(graphkiln_arguments_get(&result, results, 0));
  ASSERT_OK(graphkiln_argument_buffer(&buffer, result));
  const auto* y = reinterpret_cast<const float*>(buffer);
  EXPECT_THAT((std::array{y[0], y[1]}), ElementsAre(-1.5F, 2));
  graphkiln_arguments_destroy(results);
}

}  // namespace
