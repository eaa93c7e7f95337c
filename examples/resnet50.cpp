// Classifies an image with ResNet-50, in buffers that the caller allocates once and every run uses.
//
// usage: resnet50 MODEL PIXELS [gpu|cpu]
// PIXELS is a file of 3 * 224 * 224 floats, normalised as the model expects, one channel after another.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <graphkiln/graphkiln.hpp>
#include <numeric>

namespace {

graphkiln::argument read_image(const char* path, const graphkiln::shape& shape) {
  const graphkiln::argument image(shape);
  if (!std::ifstream(path, std::ios::binary).read(image.data(), static_cast<std::streamsize>(shape.bytes())))
    throw std::runtime_error(std::string("cannot read 3 * 224 * 224 floats from ") + path);
  return image;
}

void print_best_classes(const std::vector<float>& logits) {
  std::vector<std::size_t> classes(logits.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::sort(classes.begin(), classes.end(),
            [&](std::size_t a, std::size_t b) { return logits[a] > logits[b]; });
  classes.resize(std::min<std::size_t>(classes.size(), 5));
  for (const std::size_t number : classes) std::printf("class %zu: %.3f\n", number, logits[number]);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: resnet50 MODEL PIXELS [gpu|cpu]\n", stderr);
    return 2;
  }
  try {
    const std::string target = argc > 3 ? argv[3] : "gpu";
    const bool on_gpu = target == "gpu";
    const graphkiln::shape image_shape(graphkiln_shape_float_type, {1, 3, 224, 224});
    const graphkiln::argument image = read_image(argv[2], image_shape);

    const graphkiln::program program = graphkiln::parse_onnx(argv[1]);
    const std::string input_name = program.get_parameter_shapes().names().at(0);
    const graphkiln::shape logits_shape(graphkiln_shape_float_type,
                                        {1, program.get_output_shapes()[0].lengths().back()});
    if (on_gpu) graphkiln::quantize_fp16(program);
    graphkiln::compile_options options;
    options.set_offload_copy(false);
    program.compile(graphkiln::target(target.c_str()), options);

    // Memory from cudaMalloc or hipMalloc serves as well: graphkiln::argument(shape, pointer).
    const graphkiln::argument input = on_gpu ? graphkiln::to_gpu(image) : image;
    const graphkiln::argument logits =
        on_gpu ? graphkiln::allocate_gpu(logits_shape) : graphkiln::argument(logits_shape);
    program.eval({{input_name, input}, {"main:#output_0", logits}});

    print_best_classes((on_gpu ? graphkiln::from_gpu(logits) : logits).as_vector<float>());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
