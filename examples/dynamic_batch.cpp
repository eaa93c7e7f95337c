// Compiles a model once, then runs it at several batch sizes.
//
// usage: dynamic_batch MODEL [gpu|cpu|ref]
#include <cstdio>
#include <graphkiln/graphkiln.hpp>

namespace {

graphkiln::program_parameters make_inputs(const graphkiln::program& program, std::size_t batch) {
  const graphkiln::program_parameter_shapes shapes = program.get_parameter_shapes();
  graphkiln::program_parameters inputs;
  for (const char* name : shapes.names()) {
    const graphkiln::shape typical = shapes[name];
    std::vector<std::size_t> lengths = typical.lengths();
    if (typical.dynamic() && !typical.dyn_dims()[0].is_fixed()) lengths[0] = batch;
    inputs.add(name, graphkiln::argument::generate(graphkiln::shape(typical.type(), lengths)));
  }
  return inputs;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fputs("usage: dynamic_batch MODEL [gpu|cpu|ref]\n", stderr);
    return 2;
  }
  try {
    const graphkiln::program program = graphkiln::parse_onnx(argv[1]);
    graphkiln::compile_options options;
    options.set_offload_copy();
    program.compile(graphkiln::target(argc > 2 ? argv[2] : "cpu"), options);
    for (const std::size_t batch : {1, 4, 2}) {
      const graphkiln::arguments results = program.eval(make_inputs(program, batch));
      std::printf("batch %zu: the first output has %zu elements\n", batch, results[0].get_shape().elements());
    }
  } catch (const graphkiln::error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
