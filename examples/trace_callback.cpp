// Looks at what each instruction of a run computes, and names the first that makes a NaN.
//
// usage: trace_callback MODEL [gpu|cpu|ref]
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <graphkiln/graphkiln.hpp>

namespace {

bool has_nan(const graphkiln::argument& result) {
  if (result.get_shape().type() != graphkiln_shape_float_type) return false;
  const std::vector<float> values = result.as_vector<float>();
  return std::any_of(values.begin(), values.end(), [](float value) { return std::isnan(value); });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: trace_callback MODEL [gpu|cpu|ref]\n", stderr);
    return 2;
  }
  try {
    const graphkiln::program program = graphkiln::parse_onnx(argv[1]);
    graphkiln::compile_options options;
    options.set_offload_copy();
    program.compile(graphkiln::target(argc > 2 ? argv[2] : "cpu"), options);

    const graphkiln::program_parameter_shapes shapes = program.get_parameter_shapes();
    graphkiln::program_parameters inputs;
    for (const char* name : shapes.names())
      inputs.add(
          name, graphkiln::argument::generate(graphkiln::shape(shapes[name].type(), shapes[name].lengths())));

    std::string first_nan;
    program.run_trace(inputs, [&](const graphkiln::trace_info& info) {
      const graphkiln::argument result = info.get_result();
      std::printf("@%zu = %s: %zu elements, from", info.get_index(), info.get_name().c_str(),
                  result.get_shape().elements());
      for (const std::string& node : info.get_nodes()) std::printf(" %s", node.c_str());
      std::puts("");
      if (first_nan.empty() && has_nan(result)) first_nan = info.get_name();
    });
    std::printf("the first NaN: %s\n", first_nan.empty() ? "none" : first_nan.c_str());
  } catch (const graphkiln::error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
