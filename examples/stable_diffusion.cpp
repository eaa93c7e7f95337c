// Stable Diffusion 1.5's denoising loop, with guidance and DDIM steps. The latents never leave the device.
//
// usage: stable_diffusion FOLDER TOKENS NOISE PICTURE.ppm [gpu|cpu]
// FOLDER holds the networks as `python -m graphkiln.pipelines draw` exports them. The others are saved
// arguments: TOKENS is int64 [2, 77], the negative prompt and the prompt; NOISE is float [1, 4, height,
// width].
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <graphkiln/graphkiln.hpp>

namespace {

namespace gk = graphkiln;

constexpr int kSteps = 20;
constexpr int kTrainingSteps = 1000;
constexpr double kGuidance = 7.5;
constexpr double kLatentScale = 0.18215;

gk::shape floats(const std::vector<std::size_t>& lengths) { return {graphkiln_shape_float_type, lengths}; }

gk::argument hold(const gk::shape& shape, const std::vector<double>& values) {
  const gk::argument held(shape);
  std::copy(values.begin(), values.end(), reinterpret_cast<float*>(held.data()));
  return held;
}

gk::program compiled(const gk::program& program, const std::string& target) {
  gk::compile_options options;
  options.set_offload_copy(false);
  program.compile(gk::target(target.c_str()), options);
  return program;
}

gk::program network(const std::string& folder, const std::string& target) {
  const gk::program program = gk::parse_onnx((folder + "/model.onnx").c_str());
  if (target == "gpu") gk::quantize_fp16(program);
  return compiled(program, target);
}

/// Gives the sum of the latents and of each prompt's predicted noise, by three weights; and that sum twice.
gk::program weighted_sum(const std::vector<std::size_t>& lengths) {
  gk::program program;
  gk::module main = program.get_main_module();
  const auto latents = main.add_parameter("latents", floats(lengths));
  const auto noises = main.add_parameter("noises", floats({2, lengths[1], lengths[2], lengths[3]}));
  const auto weights = main.add_parameter("weights", floats({3, 1, 1, 1}));
  const auto terms = main.add_instruction({"concat", "{axis: 0}"}, {latents, noises});
  const gk::operation spread("multibroadcast", "{out_lens: [3, %zu, %zu, %zu]}", lengths[1], lengths[2],
                             lengths[3]);
  const auto weighted = main.add_instruction("mul", {terms, main.add_instruction(spread, {weights})});
  const auto sum = main.add_instruction({"reduce_sum", "{axes: [0]}"}, {weighted});
  main.add_return({sum, main.add_instruction({"concat", "{axis: 0}"}, {sum, sum})});
  return program;
}

/// The share of the latents' variance that is picture, and not noise, at a timestep.
double signal_share(int timestep) {
  double share = 1;
  for (int t = 0; t <= timestep; ++t) {
    const double along = t / (kTrainingSteps - 1.0);
    share *= 1 - std::pow(std::sqrt(0.00085) * (1 - along) + std::sqrt(0.012) * along, 2);
  }
  return share;
}

gk::argument denoise(const gk::program& unet, const gk::argument& text, const gk::argument& noise,
                     const std::string& target) {
  const gk::program sum = compiled(weighted_sum(noise.get_shape().lengths()), target);
  const auto mix = [&](const gk::argument& latents, const gk::argument& noises, double kept, double added) {
    const gk::argument weights =
        hold(floats({3, 1, 1, 1}), {kept, added * (1 - kGuidance), added * kGuidance});
    return sum.eval({{"latents", latents}, {"noises", noises}, {"weights", weights}});
  };
  const gk::argument none(sum.get_parameter_shapes()["noises"]);
  gk::arguments state = mix(noise, none, 1, 0);
  for (int step = kSteps - 1; step >= 0; --step) {
    const int stride = kTrainingSteps / kSteps;
    const int timestep = step * stride + 1;
    const gk::argument time = hold(floats({1}), {static_cast<double>(timestep)});
    const gk::arguments noises =
        unet.eval({{"sample", state[1]}, {"timestep", time}, {"encoder_hidden_states", text}});
    const double now = signal_share(timestep);
    const double next = signal_share(std::max(timestep - stride, 0));
    const double kept = std::sqrt(next / now);
    state = mix(state[0], noises[0], kept, std::sqrt(1 - next) - kept * std::sqrt(1 - now));
  }
  return mix(state[0], none, 1 / kLatentScale, 0)[0];
}

void write_picture(const gk::argument& planes, const char* path) {
  const std::vector<std::size_t> lengths = planes.get_shape().lengths();
  const std::vector<float> values = planes.as_vector<float>();
  const std::size_t area = lengths[2] * lengths[3];
  std::ofstream file(path, std::ios::binary);
  file << "P6 " << lengths[3] << ' ' << lengths[2] << " 255\n";
  for (std::size_t i = 0; i < 3 * area; ++i)
    file.put(static_cast<char>(
        std::lround(std::clamp(values[i % 3 * area + i / 3], -1.0F, 1.0F) * 127.5 + 127.5)));
  if (!file.flush()) throw std::runtime_error(std::string("cannot write ") + path);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) {
    std::fputs("usage: stable_diffusion FOLDER TOKENS NOISE PICTURE.ppm [gpu|cpu]\n", stderr);
    return 2;
  }
  try {
    const std::string folder = argv[1];
    const std::string target = argc > 5 ? argv[5] : "gpu";
    const gk::argument tokens = gk::argument::load_argument(argv[2]);
    const gk::argument noise = gk::argument::load_argument(argv[3]);
    if (noise.get_shape().lengths().size() != 4) throw std::runtime_error("the noise must have four axes");

    const gk::arguments text = network(folder + "/text_encoder", target).eval({{"input_ids", tokens}});
    const gk::argument latents = denoise(network(folder + "/unet", target), text[0], noise, target);
    write_picture(network(folder + "/vae_decoder", target).eval({{"latent_sample", latents}})[0], argv[4]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
