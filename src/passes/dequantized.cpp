#include "passes/dequantized.h"

#include <algorithm>
#include <numeric>

#include "ops/builders/elementwise.h"
#include "ops/narrow.h"
#include "passes/axes.h"
#include "passes/terms.h"

namespace gk::passes {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using ops::Builder;

Value parameter(Builder& b, Value broadcast) {
  const Value small = b.convert(unbroadcast(broadcast), DType::f32);
  return small->elements() == 1 ? b.reshape(small, {}) : small;
}

/// Makes a scale or zero point go with a view of its tensor. False if it cannot.
bool follow_view(Builder& b, Value view, Value& parameter) {
  if (parameter == nullptr || parameter->rank() == 0) return true;
  if (view->is(Op::transpose)) {
    parameter = b.transpose(parameter, view->attributes.ints("permutation"));
    return true;
  }
  const auto is_shared = [&](std::int64_t axis) { return parameter->dim(axis) == 1; };
  return view->is(Op::slice) && std::ranges::all_of(view->attributes.ints("axes"), is_shared);
}

/// How many neighbours along the axis of a matrix are known to be alike.
std::int64_t run_length(Value matrix, std::int64_t axis) {
  if (unbroadcast(matrix)->dim(axis) == 1) return matrix->dim(axis).value();
  while (matrix->is(Op::convert)) matrix = matrix->inputs[0];
  if (!matrix->is(Op::reshape)) return 1;
  const Value full = matrix->inputs[0];
  const Expr stride = axis == 0 ? matrix->dim(1) : Expr(1);
  for (const std::int64_t repeated : long_axes(full->dims())) {
    if (unbroadcast(full)->dim(repeated) == 1 &&
        product(std::span(full->dims()).subspan(repeated + 1)) == stride)
      return full->dim(repeated).value();
  }
  return 1;
}

}  // namespace

std::optional<Dequantized> as_dequantized(Builder& b, Value value) {
  if (compute_type(value->dtype()) != DType::f32 || value->inputs.empty()) return std::nullopt;
  const Value first = value->inputs[0];
  if (value->is(Op::convert)) {
    const DType type = first->dtype();
    if (type == DType::i8 || type == DType::u8 || type == DType::f8e4m3fn) return Dequantized{first};
    return as_dequantized(b, first);
  }
  if (value->is(Op::reshape) || value->is(Op::transpose) || value->is(Op::slice)) {
    std::optional<Dequantized> inner = as_dequantized(b, first);
    if (!inner || !follow_view(b, value, inner->zero) || !follow_view(b, value, inner->scale))
      return std::nullopt;
    ir::Attributes attributes = value->attributes;
    attributes.erase("type");
    inner->codes = b.make(value->op, {inner->codes}, attributes);
    return inner;
  }
  if ((!value->is(Fn::sub) && !value->is(Fn::mul)) || !value->inputs[1]->is(Op::broadcast))
    return std::nullopt;
  std::optional<Dequantized> inner = as_dequantized(b, first);
  if (!inner) return std::nullopt;
  const Value given = parameter(b, value->inputs[1]);
  if (value->is(Fn::mul)) {
    inner->scale = inner->scale == nullptr ? given : b.mul(inner->scale, given);
    return inner;
  }
  if (inner->zero != nullptr || inner->scale != nullptr) return std::nullopt;
  inner->zero = given;
  return inner;
}

std::optional<ops::Int4Weights> as_int4_weights(Builder& b, Value matrix) {
  Value real = skip_float_converts(matrix);
  const bool is_transposed = real->is(Op::transpose);
  if (is_transposed) real = skip_float_converts(real->inputs[0]);
  if (!real->is(Fn::mul)) return std::nullopt;
  const Value scale = real->inputs[1];
  const Value zero = real->inputs[0]->is(Fn::sub) ? real->inputs[0]->inputs[1] : nullptr;
  const Value codes = zero != nullptr ? real->inputs[0]->inputs[0] : real->inputs[0];
  const DType type = codes->is(Op::convert) ? codes->inputs[0]->dtype() : DType::f32;
  if (type != DType::i4 && type != DType::u4) return std::nullopt;

  constexpr std::int64_t kLargestGroup = 256;
  const std::int64_t axis = is_transposed ? 1 : 0;
  const std::int64_t depth = matrix->dim(0).value();
  std::int64_t group = std::gcd(std::gcd(kLargestGroup, depth), run_length(scale, axis));
  if (zero != nullptr) group = std::gcd(group, run_length(zero, axis));
  if (group < ops::min_int4_group) return std::nullopt;

  const auto upright = [&](Value x) {
    return b.convert(is_transposed ? b.swap_axes(x, 0, 1) : x, DType::f32);
  };
  const auto by_group = [&](Value x) { return b.slice(upright(x), 0, 0, depth / group, group); };
  const auto shifted = [&](Value x) { return type == DType::i4 ? ops::map_scalar(b, Fn::add, x, 8) : x; };
  const Value scales = by_group(scale);
  return ops::Int4Weights{ops::pack_int4_rows(b, shifted(upright(codes))), scales,
                          shifted(zero != nullptr ? by_group(zero) : b.full(scales->dims(), DType::f32, 0))};
}

}  // namespace gk::passes
