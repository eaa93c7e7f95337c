#include "kir/int4.h"

#include <algorithm>
#include <map>

#include "ops/builders/shape.h"
#include "ops/narrow.h"

namespace gk::kir {
namespace {

using ir::Fn;
using ir::Value;

/// A matrix with one row for each `depth` of the weights, padded with zeros to whole records and strips.
Value padded(ops::Builder& builder, Value x, std::int64_t depth) {
  const auto lack = [](Expr size, std::int64_t multiple) {
    return ceil_div(size, multiple) * multiple - size;
  };
  return builder.pad(x, {0, 0}, {lack(x->dim(0), kInt4Depth / depth), lack(x->dim(1), 2 * kInt4Strip)});
}

Value pack_codes(ops::Builder& builder, Value codes) {
  codes = padded(builder, codes, 2);
  const Expr strips = floor_div(codes->dim(1), kInt4Strip);
  // [k / 64, k / 16 % 4, k / 8 % 2, k / 2 % 4, k % 2, strip, n / 8, n % 8]
  const Value bytes = builder.reshape(codes, {floor_div(codes->dim(0), 32), 4, 2, 4, 1, strips, 2, 8});
  const Value shifts = builder.convert(
      builder.reshape(builder.mul(builder.iota(2), builder.integer(4)), {2, 1, 1, 1}), DType::u8);
  const auto nibbles = [&](std::int64_t half) {
    const Value shifted = builder.map(Fn::shift_right, {builder.slice(bytes, 6, half, 1), shifts});
    return builder.map(Fn::bit_and, {shifted, builder.integer(15, DType::u8)});
  };
  const Value high = builder.map(Fn::shift_left, {nibbles(1), builder.integer(4, DType::u8)});
  const Value joined = builder.map(Fn::bit_or, {nibbles(0), high});
  return builder.reshape(builder.transpose(joined, {0, 7, 3, 1, 4, 2, 6, 5}),
                         {codes->dim(0) * kInt4Strip, strips});
}

Value pack_scales(ops::Builder& builder, Value product) {
  const ir::Values& inputs = product->inputs;
  const std::int64_t group = product->attributes.integer("int4_group");
  const std::int64_t depth = std::min(group, kInt4Depth);
  const auto arranged = [&](Value x) {
    x = padded(builder, ops::repeat_elements(builder, x, {group / depth, 1}), depth);
    return builder.reshape(x, {x->dim(0), 1, floor_div(x->dim(1), kInt4Strip), 2, 8});
  };
  const Value scales = builder.convert(inputs[2], DType::f32);
  const Value offsets =
      inputs.size() > 3
          ? builder.mul(builder.sub(builder.scalar(DType::f32, 8), builder.convert(inputs[3], DType::f32)),
                        scales)
          : builder.full(scales->dims(), DType::f32, 0);
  const Value both =
      builder.transpose(builder.concat({arranged(scales), arranged(offsets)}, 1), {0, 4, 1, 3, 2});
  return builder.convert(builder.reshape(both, {both->dim(0) * 2 * kInt4Strip, both->dim(4)}),
                         inputs[0]->dtype());
}

/// A copy, which can be stored in the layout that suits its reader.
Value copy_of(ir::Module& module, Value x) {
  return module.add({.op = ir::Op::convert,
                     .inputs = {x},
                     .attributes = {{"type", x->dtype()}},
                     .type = x->type,
                     .origin = x->origin});
}

}  // namespace

void pack_int4_weights(ir::Module& module) {
  std::map<std::pair<DType, ir::Values>, std::pair<Value, Value>> packed;
  for (const Value product : module.sorted()) {
    if (!ops::is_int4_product(*product)) continue;
    const ir::Values inputs = product->inputs;
    auto& [codes, groups] = packed[{inputs[0]->dtype(), {inputs.begin() + 1, inputs.end()}}];
    if (codes == nullptr) {
      ops::Builder builder(module, product->origin);
      codes = copy_of(module, pack_codes(builder, inputs[1]));
      groups = copy_of(module, pack_scales(builder, product));
    }
    module.replace(product, module.add({.op = product->op,
                                        .inputs = {inputs[0], codes, groups},
                                        .attributes = product->attributes,
                                        .type = product->type,
                                        .origin = product->origin}));
  }
  module.remove_dead_code();
}

}  // namespace gk::kir
