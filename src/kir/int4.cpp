#include "kir/int4.h"

#include <map>

#include "ops/narrow.h"

namespace gk::kir {
namespace {

using ir::Fn;
using ir::Value;

/// Each four bytes get their four even rows, then their four odd ones.
Value reorder_codes(ops::Builder& builder, Value codes) {
  const Value bytes = builder.reshape(codes, {floor_div(codes->dim(0), 4), 1, 2, 2, codes->dim(1)});
  const Value shifts = builder.convert(
      builder.reshape(builder.mul(builder.iota(2), builder.integer(4)), {2, 1, 1, 1}), DType::u8);
  const auto halves = [&](std::int64_t byte) {
    const Value shifted = builder.map(Fn::shift_right, {builder.slice(bytes, 3, byte, 1), shifts});
    return builder.map(Fn::bit_and, {shifted, builder.integer(15, DType::u8)});
  };
  const Value high = builder.map(Fn::shift_left, {halves(1), builder.integer(4, DType::u8)});
  return builder.reshape(builder.map(Fn::bit_or, {halves(0), high}), codes->dims());
}

Value scales_and_offsets(ops::Builder& builder, Value product) {
  const ir::Values& inputs = product->inputs;
  const auto widened = [&](Value x) { return builder.unsqueeze(builder.convert(x, DType::f32), 1); };
  const Value scales = widened(inputs[2]);
  const Value offsets =
      inputs.size() > 3 ? builder.mul(builder.sub(builder.scalar(DType::f32, 8), widened(inputs[3])), scales)
                        : builder.full(scales->dims(), DType::f32, 0);
  const Value pairs =
      builder.reshape(builder.concat({scales, offsets}, 1), {2 * scales->dim(0), scales->dim(2)});
  return builder.convert(pairs, inputs[0]->dtype());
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
      codes = copy_of(module, reorder_codes(builder, inputs[1]));
      groups = copy_of(module, scales_and_offsets(builder, product));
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
