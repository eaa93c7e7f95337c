// The C++ interface, under MIGraphX's names.
#include <gmock/gmock.h>
#include <unistd.h>

#include <migraphx/migraphx.hpp>

#include "negate_model.h"

namespace {

using testing::ElementsAre;

migraphx::program negate() { return migraphx::parse_onnx_buffer(std::string(kNegateModel)); }

TEST(CppInterface, ResultsOutliveTheirListAndProgram) {
  std::vector<float> x{1, -4};
  migraphx::argument y;
  {
    const migraphx::program program = negate();
    migraphx::quantize_fp16(program);
    program.compile(migraphx::target("ref"));
    y = program.eval({{"x", migraphx::argument(program.get_parameter_shapes()["x"], x.data())}}).front();
    EXPECT_EQ(program.get_output_shapes()[0], y.get_shape());
    EXPECT_EQ(program.get_output_name(0), "y");
  }
  EXPECT_EQ(y.get_shape(), migraphx::shape(migraphx_shape_float_type, {2}));
  EXPECT_THAT(y.as_vector<float>(), ElementsAre(-1, 4));
}

TEST(CppInterface, OptionsReachTheImporter) {
  std::string model(kNegateModel);
  model.replace(model.find("Neg"), 3, "Odd");
  migraphx::onnx_options options;
  const auto parse = [&] { return migraphx::parse_onnx_buffer(model, options); };
  EXPECT_THROW(parse(), graphkiln::error);
  options.set_skip_unknown_operators();
  EXPECT_EQ(parse().get_output_name(0), "y");

  options.set_dyn_dim_param("rows", {1, 8});
  EXPECT_THAT(parse, testing::ThrowsMessage<graphkiln::error>(testing::HasSubstr("rows")));
  options = {};
  options.set_skip_unknown_operators();
  options.set_input_length("items", 2);
  EXPECT_THAT(parse, testing::ThrowsMessage<graphkiln::error>(testing::HasSubstr("items")));
}

TEST(CppInterface, ProgramsAndArgumentsAreSavedAndLoaded) {
  const std::string path = testing::TempDir() + "graphkiln_" + std::to_string(::getpid());
  const migraphx::program program = negate();
  program.compile(migraphx::target("cpu"));
  std::vector<float> values{1, -4};
  migraphx::argument::save_argument({program.get_parameter_shapes()["x"], values.data()}, path);
  const migraphx::argument x = migraphx::argument::load_argument(path);

  migraphx::file_options json;
  json.set_file_format("json");
  migraphx::save(program, path.c_str(), json);
  for (const migraphx::program& loaded :
       {migraphx::load(path.c_str(), json), migraphx::load_buffer(migraphx::save_buffer(program))}) {
    const migraphx::arguments results = loaded.run_async({{"x", x}}, nullptr);
    loaded.finish();
    EXPECT_THAT(results[0].as_vector<float>(), ElementsAre(-1, 4));
  }
  std::remove(path.c_str());
}

TEST(CppInterface, TracingShowsEachResultAndPassesOnWhatTheCallbackThrows) {
  std::vector<float> x{1, -4};
  const migraphx::program program = negate();
  program.compile(migraphx::target("cpu"));
  const migraphx::program_parameters inputs{
      {"x", migraphx::argument(program.get_parameter_shapes()["x"], x.data())}};
  std::vector<migraphx::trace_info> seen;
  const auto results =
      program.run_trace(inputs, [&](const migraphx::trace_info& info) { seen.push_back(info); });
  EXPECT_THAT(results[0].as_vector<float>(), ElementsAre(-1, 4));
  ASSERT_EQ(seen.size(), 1);
  EXPECT_EQ(seen[0].get_index(), 0);
  EXPECT_THAT(seen[0].get_name(), testing::HasSubstr("neg"));
  EXPECT_THAT(seen[0].get_result().as_vector<float>(), ElementsAre(-1, 4));
  EXPECT_THROW(program.run_trace(inputs, [](const migraphx::trace_info&) { throw std::range_error("stop"); }),
               std::range_error);
}

TEST(CppInterface, DynamicShapesHaveTypicalLengths) {
  const migraphx::dynamic_dimensions dimensions{migraphx::dynamic_dimension(1, 8, {4}),
                                                migraphx::dynamic_dimension(3, 3)};
  const migraphx::shape shape(migraphx_shape_int64_type, dimensions);
  EXPECT_TRUE(shape.dynamic());
  EXPECT_EQ(shape.dyn_dims(), dimensions);
  EXPECT_THAT(shape.lengths(), ElementsAre(4, 3));
}

TEST(CppInterface, ErrorsCarryTheirStatus) {
  const migraphx::program program = negate();
  program.compile(migraphx::target("cpu"));
  try {
    program.eval({{"x", migraphx::argument(migraphx::shape(migraphx_shape_float_type, {2, 3}))}});
    FAIL() << "a wrong shape was accepted";
  } catch (const migraphx::error& error) {
    EXPECT_EQ(error.status(), migraphx_status_bad_param);
    EXPECT_THAT(error.what(), testing::HasSubstr("{2, 3}"));
  }
}

}  // namespace
