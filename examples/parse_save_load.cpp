// Compiles a model and saves it, then loads the file and runs it with no compile.
//
// usage: parse_save_load MODEL FILE [gpu|cpu|ref] [msgpack|json]
#include <cstdio>
#include <graphkiln/graphkiln.hpp>

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: parse_save_load MODEL FILE [gpu|cpu|ref] [msgpack|json]\n", stderr);
    return 2;
  }
  try {
    const graphkiln::program original = graphkiln::parse_onnx(argv[1]);
    graphkiln::compile_options options;
    options.set_offload_copy();
    original.compile(graphkiln::target(argc > 3 ? argv[3] : "cpu"), options);

    graphkiln::file_options file;
    file.set_file_format(argc > 4 ? argv[4] : "msgpack");
    graphkiln::save(original, argv[2], file);
    const graphkiln::program loaded = graphkiln::load(argv[2]);
    std::printf("the loaded program is %s\n", loaded.is_compiled() ? "ready to run" : "not compiled");

    const graphkiln::program_parameter_shapes shapes = loaded.get_parameter_shapes();
    graphkiln::program_parameters inputs;
    for (const char* name : shapes.names()) inputs.add(name, graphkiln::argument::generate(shapes[name]));
    const bool same = loaded.eval(inputs) == original.eval(inputs);
    std::printf("its results are %s\n", same ? "the same" : "different");
    return same ? 0 : 1;
  } catch (const graphkiln::error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
