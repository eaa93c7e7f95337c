#include "targets/gpu/attention/problem.h"

#include <algorithm>

#include "targets/gpu/codegen/writer.h"

namespace gk::gpu::attention {
namespace {

using device::attention::Operand;

bool has_aligned_rows(const kir::View& view, std::int64_t elements) {
  const auto is_aligned = [&](Expr expr) { return expr.known_divisor() % elements == 0; };
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (view.dims[axis] != Expr(1) && !is_aligned(view.strides[axis])) return false;
  }
  return is_aligned(view.offset) && is_aligned(view.dims[3]);
}

Operand operand_of(const kir::View& view, const Recorder& recorder) {
  const auto stride = [&](std::size_t axis) {
    return recorder.size(view.dims[axis]) > 1 ? recorder.size(view.strides[axis]) : 0;
  };
  return {recorder.address(view), stride(0), stride(1), stride(2)};
}

}  // namespace

bool has_aligned_rows(const kir::Attention& attention, std::int64_t elements) {
  return has_aligned_rows(attention.q, elements) && has_aligned_rows(attention.k, elements) &&
         has_aligned_rows(attention.v, elements) && has_aligned_rows(attention.out, elements);
}

std::string_view result_type(const kir::Attention& attention) {
  return attention.out.type == DType::f8e4m3fn ? "e4m3" : stored_type(attention.out.type);
}

std::string bias_type(const kir::Attention& attention) {
  return std::string(attention.bias ? stored_type(attention.bias->type) : "attention::NoBias");
}

Problem sizes_of(const kir::Attention& attention, const Bindings& sizes) {
  const auto size = [&](Expr expr) { return static_cast<int>(sizes(expr)); };
  Problem problem{};
  problem.batches = size(attention.q.dims[0]);
  problem.heads = size(attention.q.dims[1]);
  problem.heads_per_group = std::max(1, problem.heads / std::max(1, size(attention.k.dims[1])));
  problem.queries = size(attention.q.dims[2]);
  problem.keys = size(attention.k.dims[2]);
  problem.key_width = key_width(attention);
  problem.value_width = value_width(attention);
  problem.scale = static_cast<float>(attention.scale);
  problem.fp8_scale = static_cast<float>(attention.fp8_scale);
  problem.causal = attention.causal;
  // With no keys the result is an empty sum.
  problem.zero_masked = attention.zero_masked || problem.keys == 0;
  return problem;
}

Problem problem_of(const kir::Attention& attention, const Recorder& recorder) {
  Problem problem = sizes_of(attention, recorder.frame().sizes);
  problem.q = operand_of(attention.q, recorder);
  problem.k = operand_of(attention.k, recorder);
  problem.v = operand_of(attention.v, recorder);
  problem.out = operand_of(attention.out, recorder);
  if (attention.bias) {
    const Operand bias = operand_of(*attention.bias, recorder);
    problem.bias = bias;
    problem.bias_is_paired =
        (recorder.size(attention.bias->offset) | bias.batch | bias.head | bias.row) % 2 == 0;
  }
  return problem;
}

std::string source_text(const std::string& parameters, const std::string& instance,
                        std::int64_t shared_bytes) {
  return format(
      "using Params = attention::{};\n"
      "using Kernel = attention::{};\n"
      "static_assert(Kernel::shared_bytes() <= {});\n"
      "GK_DEVICE void run(const Params& params) {{ Kernel::run(params); }}\n",
      parameters, instance, shared_bytes);
}

}  // namespace gk::gpu::attention
