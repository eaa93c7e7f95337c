#include "device_limits.h"

#include <algorithm>

#include "api/generate.h"
#include "ops/builder.h"
#include "runtime/executable.h"

namespace gk::driver {
namespace {

constexpr int kRounds = 5;

bool has_half_products(const ir::Module& module) {
  const ir::Values values = module.sorted();
  return std::any_of(values.begin(), values.end(), [](ir::Value value) {
    const bool is_product =
        value->is(ir::Op::matmul) || value->is(ir::Op::conv) || value->is(ir::Op::attention);
    return is_product && is_half(value->inputs[0]->dtype());
  });
}

/// The best run of the one kernel of `compute(x)`, for a square matrix x.
runtime::KernelTime probe(const api::Target& target, std::int64_t side,
                          ir::Value (*compute)(ops::Builder&, ir::Value)) {
  ir::Module module;
  ops::Builder builder(module);
  module.add_output("y", compute(builder, builder.param("x", {DType::f32, {side, side}})));
  runtime::Executable executable(std::move(module), target.backend);
  const Tensor ones = api::filled_tensor(DType::f32, {side, side}, 1);
  const std::vector<runtime::DeviceTensor> inputs = executable.place({&ones, 1});
  runtime::KernelTime best = executable.profile(inputs).back();
  for (int round = 1; round < kRounds; ++round) {
    best.milliseconds = std::min(best.milliseconds, executable.profile(inputs).back().milliseconds);
  }
  return best;
}

Limits own_limits(const api::Target& target, const ir::Module& module) {
  if (const auto peak = target.backend->device().peak_rates()) {
    return {(has_half_products(module) ? peak->half_operations : peak->float_operations) / 1e9,
            peak->memory_bytes / 1e9};
  }
  const auto product =
      probe(target, 1024, [](ops::Builder& builder, ir::Value x) { return builder.matmul(x, x); });
  const auto stream =
      probe(target, 4096, [](ops::Builder& builder, ir::Value x) { return builder.map(ir::Fn::neg, {x}); });
  return {static_cast<double>(product.operations) / product.milliseconds / 1e6,
          static_cast<double>(stream.bytes) / stream.milliseconds / 1e6};
}

}  // namespace

Limits find_limits(const api::Target& target, const ir::Module& module, const Options& options) {
  const Limits given{options.peak_teraflops * 1e3, options.peak_gigabytes};
  if (given.gigaflops > 0 && given.gigabytes > 0) return given;
  const Limits own = own_limits(target, module);
  return {given.gigaflops > 0 ? given.gigaflops : own.gigaflops,
          given.gigabytes > 0 ? given.gigabytes : own.gigabytes};
}

}  // namespace gk::driver
