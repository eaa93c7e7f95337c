#include "targets/gpu/attention/problem.h"

#include <algorithm>

#include "targets/gpu/codegen/writer.h"

namespace gk::gpu::attention {
namespace {

using device::attention::Operand;

bool has_aligned_rows(const kir::View& view, std::int64_t elements) {
  return starts_rows_aligned(view, elements) && view.dims[3].known_divisor() % elements == 0;
}

Operand operand_of(const kir::View& view, const Recorder& recorder) {
  const auto stride = [&](std::size_t axis) {
    return recorder.size(view.dims[axis]) > 1 ? recorder.size(view.strides[axis]) : 0;
  };
  return {recorder.address(view), stride(0), stride(1), stride(2)};
}

}  // namespace

bool starts_rows_aligned(const kir::View& view, std::int64_t elements) {
  const auto is_aligned = [&](Expr expr) { return expr.known_divisor() % elements == 0; };
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (view.dims[axis] != Expr(1) && !is_aligned(view.strides[axis])) return false;
  }
  return is_aligned(view.offset);
}

bool has_aligned_rows(const kir::Attention& attention, std::int64_t elements) {
  return has_aligned_rows(attention.q, elements) && has_aligned_rows(attention.k, elements) &&
         has_aligned_rows(attention.v, elements) && has_aligned_rows(attention.out, elements);
}

std::string_view result_type(const kir::Attention& attention) {
  return attention.out.type == DType::f8e4m3fn ? "e4m3" : stored_type(attention.out.type);
}

std::string scoring(const kir::Attention& attention) {
  const auto element = [](const std::optional<kir::View>& bias) {
    return std::string(bias ? stored_type(bias->type) : "attention::NoBias");
  };
  return format("attention::Scoring<{}, {}, {}, {}>", element(attention.bias), element(attention.key_bias),
                attention.softcap > 0, attention.behind.has_value());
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
  // No window need reach further than this.
  const std::int64_t all = std::max(problem.queries, problem.keys);
  const std::int64_t ahead = attention.causal ? 0 : std::min(attention.ahead.value_or(all), all);
  const std::int64_t behind = std::min(attention.behind.value_or(all), all);
  problem.first_to_see_end = static_cast<int>(problem.queries - 1 - ahead);
  problem.last_to_see_start = static_cast<int>(problem.queries - problem.keys + behind);
  problem.scale = static_cast<float>(attention.scale / (attention.softcap > 0 ? attention.softcap : 1));
  problem.softcap = static_cast<float>(attention.softcap);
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
    problem.bias_batches = make_divisor(std::max<std::int64_t>(recorder.size(attention.bias->dims[0]), 1));
    problem.bias_is_paired =
        (recorder.size(attention.bias->offset) | bias.batch | bias.head | bias.row) % 2 == 0;
  }
  if (attention.key_bias) problem.key_bias = operand_of(*attention.key_bias, recorder);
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
