// Building, rewriting and custom operators, through the C++ interface.
#include <gmock/gmock.h>

#include <graphkiln/graphkiln.hpp>
#include <numeric>

namespace {

using namespace graphkiln;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

const shape kRow(graphkiln_shape_float_type, {4});

/// An operator made of two functions.
struct Custom final : experimental_custom_op_base {
  using Shape = std::function<shape(const shapes&)>;
  using Compute = std::function<argument(const context&, const shape&, const arguments&)>;

  Custom(bool offloads, Shape shape_rule, Compute work)
      : offloads(offloads), shape_rule(std::move(shape_rule)), work(std::move(work)) {}
  std::string name() const override { return "custom"; }
  bool runs_on_offload_target() const override { return offloads; }
  shape compute_shape(shapes inputs) const override { return shape_rule(inputs); }
  argument compute(context ctx, shape output, arguments inputs) const override {
    return work(ctx, output, inputs);
  }

  bool offloads;
  Shape shape_rule;
  Compute work;
};

shape first(const shapes& inputs) { return inputs.at(0); }

/// neg(custom(y)) and y, where y = abs(x).
program around_custom(const shape& input = kRow) {
  program p;
  graphkiln::module m = p.get_main_module();
  const instruction y = m.add_instruction("abs", m.add_parameter("x", input));
  m.add_return({m.add_instruction("neg", m.add_instruction("custom", y)), y});
  return p;
}

class Building : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (GetParam() == std::string("gpu") && detail::ask(graphkiln_gpu_count) == 0)
      GTEST_SKIP() << "there is no GPU";
  }

  static void compile(const program& p) {
    compile_options options;
    options.set_offload_copy();
    p.compile(GetParam(), options);
  }

  /// On -1, -2 and so on.
  static std::vector<float> run(const program& p, std::size_t count = 4, std::size_t output = 0) {
    if (!p.is_compiled()) compile(p);
    std::vector<float> x(count);
    for (std::size_t i = 0; i < count; ++i) x[i] = -1.0F - static_cast<float>(i);
    return p.eval({{"x", argument(shape(graphkiln_shape_float_type, {count}), x.data())}})[output]
        .as_vector<float>();
  }
};

INSTANTIATE_TEST_SUITE_P(Targets, Building, testing::Values("ref", "cpu", "gpu"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(Building, ARewriteFoldsTwoScalesIntoOne) {
  program p;
  graphkiln::module m = p.get_main_module();
  const auto scalar = [&](float value) { return m.add_literal(graphkiln_shape_float_type, &value); };
  const instruction x = m.add_parameter("x", kRow);
  const instruction doubled = m.add_macro(macro("mul"), {scalar(2), x})[0];
  m.add_return(m.add_instruction("mul", {doubled, scalar(5)}));

  const auto scale = [](const char* factor, const match::matcher& other) {
    return match::name("mul")(match::args(match::name("@literal").bind(factor), other));
  };
  const auto merge = [&](const match::result& found) {
    const auto factor = [&](const char* name) { return found[name].get_literal().as_vector<float>()[0]; };
    return m.insert_instruction(found.root, "mul", {found["x"], scalar(factor("a") * factor("b"))});
  };
  EXPECT_EQ(match::rewrite(m, scale("a", scale("b", match::any().bind("x"))(match::used_once())), merge), 1);
  EXPECT_EQ(m.get_instructions().size(), 4);
  EXPECT_EQ(x.outputs().at(0).name(), "mul");
  EXPECT_THAT(run(p), ElementsAre(-10, -20, -30, -40));
}

TEST_P(Building, AHostOperatorThatOverwritesItsInputSparesOtherReaders) {
  register_experimental_custom_op(
      Custom(false, first, [](const context& ctx, const shape&, const arguments& inputs) {
        EXPECT_FALSE(ctx.on_device() || inputs[0].on_device());
        reinterpret_cast<float*>(inputs[0].data())[1] = 9;
        return inputs[0];
      }));
  const program p = around_custom();
  EXPECT_THAT(run(p), ElementsAre(-1, -9, -3, -4));
  EXPECT_THAT(run(p, 4, 1), ElementsAre(1, 2, 3, 4));
  if (GetParam() != std::string("ref")) {
    EXPECT_THAT(p.get_compile_report(), HasSubstr("runs on the host"));
  }
}

TEST_P(Building, ADeviceOperatorMayGiveAViewOfItsInput) {
  for (const std::size_t stride : {1, 2}) {
    const auto half = [stride](const shapes& inputs) {
      return shape(inputs[0].type(), {inputs[0].elements() / 2}, {stride});
    };
    register_experimental_custom_op(
        Custom(true, half, [](const context& ctx, const shape& output, const arguments& inputs) {
          EXPECT_EQ(ctx.on_device(), GetParam() == std::string("gpu"));
          EXPECT_EQ(inputs[0].on_device(), ctx.on_device());
          ctx.finish();
          return argument(output, inputs[0].data() + sizeof(float));
        }));
    EXPECT_THAT(run(around_custom()), ElementsAre(-2, stride == 1 ? -3 : -4));
  }
}

TEST_P(Building, AnOperatorDecidesItsSizeInEachRun) {
  const auto longer = [](const shapes& inputs) {
    return shape(inputs[0].type(), {inputs[0].elements() + 1});
  };
  register_experimental_custom_op(
      Custom(false, longer, [](const context&, const shape& output, const arguments&) {
        const argument result(output);
        std::iota(reinterpret_cast<float*>(result.data()),
                  reinterpret_cast<float*>(result.data() + output.bytes()), 1);
        return result;
      }));
  const program p =
      around_custom(shape(graphkiln_shape_float_type, dynamic_dimensions{dynamic_dimension(1, 8)}));
  EXPECT_THAT(run(p, 1), ElementsAre(-1, -2));
  EXPECT_THAT(run(p, 3), ElementsAre(-1, -2, -3, -4));
}

TEST_P(Building, AnOperatorsMistakesAreExplained) {
  const auto refuse = [](const auto&...) -> argument { throw std::runtime_error("not today"); };
  register_experimental_custom_op(
      Custom(false, [](const shapes&) -> shape { throw std::runtime_error("no shape"); }, refuse));
  EXPECT_THAT([] { around_custom(); }, ThrowsMessage<error>(HasSubstr("\"custom\" failed: no shape")));
  register_experimental_custom_op(Custom(true, first, refuse));
  const program p = around_custom();
  EXPECT_THAT([&] { run(p); }, ThrowsMessage<error>(HasSubstr("\"custom\" failed: not today")));
  register_experimental_custom_op(
      Custom(true, first, [](const auto&...) { return argument(shape(graphkiln_shape_float_type, {3})); }));
  EXPECT_THAT([&] { run(p); },
              ThrowsMessage<error>(HasSubstr("declared a result of float_type, {4}, but gave")));
}

TEST_P(Building, AnOperatorKeepsItsTypesInHalfPrecisionAndSurvivesSaving) {
  register_experimental_custom_op(
      Custom(true, first, [](const context&, const shape&, const arguments& inputs) {
        EXPECT_EQ(inputs[0].get_shape(), kRow);
        return inputs[0];
      }));
  const program p = around_custom();
  quantize_fp16(p);
  compile(p);
  EXPECT_THAT(run(load_buffer(save_buffer(p))), ElementsAre(-1, -2, -3, -4));
}

}  // namespace
