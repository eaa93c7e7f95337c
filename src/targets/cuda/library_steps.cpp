#include "targets/cuda/library_steps.h"

#include <mutex>
#include <set>
#include <tuple>

#include "targets/cuda/cublas.h"
#include "targets/cuda/cudnn.h"
#include "targets/cuda/driver.h"

namespace gk::cuda {
namespace {

kir::View dense_view(DType type, const Dims& dims) {
  return {.type = type, .dims = dims, .strides = dense_strides(dims)};
}

kir::View channels_last(DType type, Expr count, Expr channels, Expr side) {
  return {.type = type,
          .dims = {count, channels, side, side},
          .strides = {side * side * channels, 1, side * channels, channels}};
}

constexpr std::size_t kTypicalResultBytes = std::size_t{64} << 20;

std::vector<gpu::Algorithm> plan_typical_problem(bool is_matmul, DType type) {
  if (is_matmul) {
    const kir::View square = dense_view(type, {1, 1, 4096, 4096});
    kir::View weights = square;
    std::swap(weights.strides[2], weights.strides[3]);
    return cublas::make_planner({square, weights})({.out = square}, {}, 1);
  }
  const kir::Conv conv{channels_last(type, 32, 256, 32),
                       channels_last(type, 256, 256, 3),
                       {32, 32},
                       {1, 1},
                       {1, 1},
                       {1, 1},
                       {1, 1}};
  return cudnn::make_planner(conv)({.out = dense_view(type, {32 * 32 * 32, 256})}, {}, 1);
}

/// A library takes a tenth of a second or more to load its tables and kernels when it first plans and
/// launches. A graph that never runs has it do that now, instead of in the first run at some new shape.
void warm_up(bool is_matmul, DType type) {
  static std::mutex mutex;
  static std::set<std::tuple<int, bool, DType>> warm;
  const std::scoped_lock lock(mutex);
  if (!warm.emplace(CurrentContext::device(), is_matmul, type).second) return;
  gpu::Driver& driver = open_driver(CurrentContext::device());
  for (const gpu::Algorithm& algorithm : plan_typical_problem(is_matmul, type)) {
    // The driver checks the range of any memory that the library clears, even in a graph that never runs.
    const std::shared_ptr<std::byte> memory(
        driver.allocate(std::max(kTypicalResultBytes, algorithm.workspace_bytes)),
        [&](std::byte* done) { driver.free(done); });
    if (!memory) return;
    const gpu::LibraryOperands operands{
        .first = memory.get(), .second = memory.get(), .out = memory.get(), .workspace = memory.get()};
    const gpu::GraphNode node{.call = [&](void* stream) { algorithm.run(operands, stream); }};
    driver.make_graph({&node, 1});
  }
}

/// With no such device there is nothing to plan for.
gpu::Planner on_device(int device, gpu::Planner plan) {
  return [device, plan = std::move(plan)](const kir::SimpleEpilogue& epilogue, const Bindings& sizes,
                                          int count) {
    if (!has_gpu(device)) return std::vector<gpu::Algorithm>();
    const CurrentContext current(device);
    return plan(epilogue, sizes, count);
  };
}

}  // namespace

std::unique_ptr<gpu::Step> make_library_step(gpu::Context& context, const kir::Kernel& kernel, int device,
                                             bool has_device) {
  const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor);
  const auto* conv = std::get_if<kir::Conv>(&kernel.anchor);
  if (matmul == nullptr && (conv == nullptr || conv->is_depthwise())) return nullptr;
  const bool is_matmul = matmul != nullptr;
  const DType type = is_matmul ? matmul->a.type : conv->x.type;
  if (size_of(is_matmul ? matmul->b.type : conv->w.type) == 1) return nullptr;
  // Our own kernels are as fast on wgmma, and so are our convolutions in true fp32.
  const bool own_is_best = is_half(type) ? context.architecture().has_wgmma : !is_matmul;
  if (own_is_best && !context.options().exhaustive_tune) return nullptr;
  if (has_device) {
    const CurrentContext current(device);
    const std::string missing = is_matmul ? cublas::why_unavailable() : cudnn::why_unavailable();
    if (!missing.empty()) {
      context.note(format("{} run on graphkiln's own kernels alone, which may be slower. {}",
                          is_matmul ? "Matrix products" : "Convolutions", missing));
      return nullptr;
    }
    warm_up(is_matmul, type);
  }
  gpu::Planner plan = is_matmul ? cublas::make_planner(*matmul) : cudnn::make_planner(*conv);
  return gpu::make_library_step(context, kernel, on_device(device, std::move(plan)));
}

}  // namespace gk::cuda
