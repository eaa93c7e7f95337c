// An operator with a kernel of its own, between two of graphkiln's: relu(square(x) - 4).
//
// usage: custom_operator [gpu|cpu|ref]
// The kernel is PTX, launched through NVIDIA's driver, so that this builds without the CUDA toolkit. With
// nvcc or hipcc, launch yours as square<<<blocks, threads, 0, stream>>>(...).
#include <dlfcn.h>

#include <cstdio>
#include <graphkiln/graphkiln.hpp>

namespace {

// square(const float* x, float* y, unsigned count): y[i] = x[i] * x[i], with a thread for each i.
constexpr const char* kSource = R"(
.version 7.0
.target sm_70
.address_size 64
.visible .entry square(.param .u64 x, .param .u64 y, .param .u32 count) {
  .reg .pred outside;
  .reg .u32 block, width, thread, i, end;
  .reg .u64 from, to;
  .reg .f32 value;
  mov.u32 block, %ctaid.x;
  mov.u32 width, %ntid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 i, block, width, thread;
  ld.param.u32 end, [count];
  setp.ge.u32 outside, i, end;
  @outside ret;
  ld.param.u64 from, [x];
  ld.param.u64 to, [y];
  mad.wide.u32 from, i, 4, from;
  mad.wide.u32 to, i, 4, to;
  ld.f32 value, [from];
  mul.f32 value, value, value;
  st.f32 [to], value;
  ret;
})";

template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = library != nullptr ? dlsym(library, name) : nullptr;
  if (function == nullptr) throw std::runtime_error("this kernel needs NVIDIA's driver");
  if (const int status = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...))
    throw std::runtime_error(std::string(name) + " failed with status " + std::to_string(status));
}

void launch_square(float* x, float* y, unsigned count, void* stream) {
  static void* const kernel = [] {
    void* module = nullptr;
    void* function = nullptr;
    call_driver("cuModuleLoadData", &module, kSource);
    call_driver("cuModuleGetFunction", &function, module, "square");
    return function;
  }();
  constexpr unsigned kThreads = 256;
  void* parameters[] = {&x, &y, &count};
  const unsigned blocks = count / kThreads + 1;
  call_driver("cuLaunchKernel", kernel, blocks, 1U, 1U, kThreads, 1U, 1U, 0U, stream, parameters, nullptr);
}

/// Its inputs are x and the memory for its result.
struct square final : graphkiln::experimental_custom_op_base {
  std::string name() const override { return "square"; }
  bool runs_on_offload_target() const override { return true; }
  std::vector<std::size_t> output_alias(graphkiln::shapes /*inputs*/) const override { return {1}; }

  graphkiln::shape compute_shape(graphkiln::shapes inputs) const override {
    if (inputs.size() != 2 || inputs[0] != inputs[1] || inputs[0].type() != graphkiln_shape_float_type)
      throw std::invalid_argument("it takes floats, and an allocation of their shape");
    return inputs[1];
  }

  graphkiln::argument compute(graphkiln::context context, graphkiln::shape output,
                              graphkiln::arguments inputs) const override {
    auto* x = reinterpret_cast<float*>(inputs[0].data());
    auto* y = reinterpret_cast<float*>(inputs[1].data());
    const auto count = static_cast<unsigned>(output.elements());
    if (context.on_device()) {
      launch_square(x, y, count, context.get_queue<void*>());
    } else {
      for (unsigned i = 0; i < count; ++i) y[i] = x[i] * x[i];
    }
    return inputs[1];
  }
};

graphkiln::program build() {
  graphkiln::program program;
  graphkiln::module main = program.get_main_module();
  const graphkiln::dynamic_dimensions any_length{graphkiln::dynamic_dimension(1, 1 << 20)};
  const auto x = main.add_parameter("x", graphkiln::shape(graphkiln_shape_float_type, any_length));
  const auto squares = main.add_instruction("square", {x, main.add_allocation(x.get_shape())});
  const float four = 4;
  const auto excess =
      main.add_instruction("sub", {squares, main.add_literal(graphkiln_shape_float_type, &four)});
  main.add_return({main.add_instruction("relu", {excess})});
  return program;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    graphkiln::register_experimental_custom_op(square());
    const graphkiln::program program = build();
    graphkiln::compile_options options;
    options.set_offload_copy();
    program.compile(graphkiln::target(argc > 1 ? argv[1] : "gpu"), options);

    for (std::vector<float> x : {std::vector<float>{1, -2, 3}, std::vector<float>{-5, 4, 3, 2, 1}}) {
      const graphkiln::argument input(graphkiln::shape(graphkiln_shape_float_type, {x.size()}), x.data());
      for (const float y : program.eval({{"x", input}})[0].as_vector<float>()) std::printf("%g ", y);
      std::puts("");
    }
  } catch (const graphkiln::error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
