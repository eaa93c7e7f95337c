#include "device_limits.h"

#include <algorithm>

#include "api/generate.h"
#include "ops/builder.h"
#include "runtime/executable.h"

namespace gk::driver {
namespace {

constexpr int kRounds = 5;

/// Of the operands of the first matrix product or convolution.
DType product_type(const ir::Module& module) {
  for (const ir::Value value : module.sorted()) {
    const bool is_product = value->is(ir::Op::matmul) || value->is(ir::Op::conv);
    if (is_product && is_half(value->inputs[0]->dtype())) return value->inputs[0]->dtype();
  }
  return DType::f32;
}

/// Random, since tensor cores run faster on zeros; one block of it is repeated, which is quick to make.
runtime::DeviceTensor random_matrix(runtime::Device& device, DType type, std::int64_t rows,
                                    std::int64_t columns) {
  constexpr std::int64_t kBlockRows = 64;
  const Tensor block = api::generate_tensor(type, {kBlockRows, columns}, 0);
  const std::size_t bytes = rows / kBlockRows * block.bytes();
  const runtime::Memory memory = device.allocate(bytes);
  device.upload(memory.get(), block.data(), block.bytes());
  for (std::size_t filled = block.bytes(); filled < bytes; filled *= 2) {
    device.copy(memory.get() + filled, memory.get(), std::min(filled, bytes - filled));
  }
  return {type, {rows, columns}, memory};
}

/// The best run of the one kernel of `compute(x)`, for a square matrix x.
template <class Compute>
runtime::KernelTime probe(const api::Target& target, DType type, std::int64_t side, const Compute& compute) {
  ir::Module module;
  ops::Builder builder(module);
  module.add_output("y", compute(builder, builder.param("x", {type, {side, side}})));
  runtime::Executable executable(std::move(module), target.backend);
  const std::vector inputs{random_matrix(target.backend->device(), type, side, side)};
  runtime::KernelTime best = executable.profile(inputs).back();
  for (int round = 1; round < kRounds; ++round) {
    best.milliseconds = std::min(best.milliseconds, executable.profile(inputs).back().milliseconds);
  }
  return best;
}

}  // namespace

Limits find_limits(const api::Target& target, const ir::Module& module, const Options& options) {
  const bool on_host = target.backend->device().is_host();
  Limits limits{options.peak_teraflops * 1e3, options.peak_gigabytes};
  if (limits.gigaflops == 0) {
    const auto square = [](ops::Builder& builder, ir::Value x) { return builder.matmul(x, x); };
    const runtime::KernelTime time = probe(target, product_type(module), on_host ? 1024 : 4096, square);
    limits.gigaflops = static_cast<double>(time.operations) / time.milliseconds / 1e6;
  }
  if (limits.gigabytes == 0) {
    const auto negate = [](ops::Builder& builder, ir::Value x) { return builder.map(ir::Fn::neg, {x}); };
    const runtime::KernelTime time = probe(target, DType::f32, on_host ? 4096 : 8192, negate);
    limits.gigabytes = static_cast<double>(time.bytes) / time.milliseconds / 1e6;
  }
  return limits;
}

}  // namespace gk::driver
