// The ways in which C++14 programs use MIGraphX's header, with no include but that one.
#include <migraphx/version.h>
#include <migraphx/migraphx.hpp>

static_assert(MIGRAPHX_VERSION_MAJOR == 2, "");

namespace migraphx {
inline argument first_result(const program& p, const program_parameters& inputs) {
  return p.eval(inputs).front();
}
}  // namespace migraphx

int main() {
  migraphx::shape s;
  s = migraphx::shape{migraphx_shape_float_type, {2, 2}};
  const migraphx::dynamic_dimensions ranges(migraphx::dynamic_dimension{1, 4, {2, 4}},
                                            migraphx::dynamic_dimension{2, 2});
  assert(migraphx::shape(migraphx_shape_float_type, ranges).dyn_dims()[0] == ranges[0]);

  migraphx_shape_t raw = nullptr;
  migraphx_shape_create_scalar(&raw, migraphx_shape_int8_type);
  const migraphx::shape owner(raw, migraphx::own{});
  s.assign_to_handle(raw);
  assert(migraphx::shape(raw) == s && migraphx::shape(raw, migraphx::borrow{}) == owner);

  migraphx::program p;
  migraphx::module m = p.get_main_module();
  const auto x = m.add_parameter("x", s);
  migraphx::instructions operands = {x};
  operands = {x, m.add_instruction(migraphx::operation("transpose", "{permutation: [%i, %i]}", 1, 0), x)};
  m.add_return({m.add_instruction(migraphx::operation("sub"), operands)});
  migraphx::quantize_op_names narrowed;
  narrowed.add("sub");
  migraphx::quantize_fp16(p, narrowed);
  migraphx::api::compile_options options;
  p.compile(migraphx::target("ref"), options);
  assert(p.sort() == p && !migraphx::get_onnx_operators().empty());

  std::vector<float> values(4);
  std::iota(values.begin(), values.end(), 0);
  const migraphx::argument turned({migraphx_shape_float_type, {2, 2}, {1, 2}}, values.data());
  assert((turned.as_vector<float>() == std::vector<float>{0, 2, 1, 3}));
  for (const float value : migraphx::first_result(p, {{"x", turned}}).as_vector<float>())
    std::cout << value << ' ';
  p.experimental_get_context().finish();
}
