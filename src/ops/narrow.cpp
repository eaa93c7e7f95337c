#include "ops/narrow.h"

namespace gk::ops {
namespace {

/// The [k, n] weights that the operands of a 4-bit product stand for, in fp32.
Value expand_int4(Builder& builder, Value product) {
  const Values& inputs = product->inputs;
  const Value bytes = builder.unsqueeze(builder.convert(inputs[1], DType::i32), 1);
  const Value shifts = builder.constant(Tensor::of_ints(DType::i32, {2, 1}, Ints{0, 4}));
  const Value halves = builder.map(
      Fn::bit_and, {builder.map(Fn::shift_right, {bytes, shifts}), builder.integer(15, DType::i32)});
  const Dims grouped{inputs[2]->dim(0), product->attributes.integer("int4_group"), product->dim(-1)};
  const auto by_group = [&](Value x) { return builder.unsqueeze(builder.convert(x, DType::f32), 1); };
  const Value zeros = inputs.size() > 3 ? by_group(inputs[3]) : builder.scalar(DType::f32, 8);
  const Value centered = builder.sub(builder.convert(builder.reshape(halves, grouped), DType::f32), zeros);
  return builder.reshape(builder.mul(centered, by_group(inputs[2])), {inputs[1]->dim(0) * 2, grouped[2]});
}

}  // namespace

bool are_8bit_factors(DType first, DType second) {
  if (second == DType::i8) return first == DType::i8 || first == DType::u8;
  return first == DType::f8e4m3fn && second == DType::f8e4m3fn;
}

bool is_8bit_product(const ir::Instruction& instruction) {
  return (instruction.is(Op::matmul) || instruction.is(Op::conv)) && instruction.attributes.has("type") &&
         instruction.attributes.type() == DType::f32 &&
         are_8bit_factors(instruction.inputs[0]->dtype(), instruction.inputs[1]->dtype());
}

bool is_int4_product(const ir::Instruction& instruction) {
  return instruction.is(Op::matmul) && instruction.attributes.has("int4_group");
}

Value widen_product(Builder& builder, Value product, DType factors) {
  const Value first = product->inputs[0];
  if (is_int4_product(*product)) {
    const Value weights = builder.convert(expand_int4(builder, product), first->dtype());
    return builder.make(Op::matmul, {first, weights}, {{"type", product->dtype()}});
  }
  return builder.make(product->op,
                      {builder.convert(first, factors), builder.convert(product->inputs[1], factors)},
                      product->attributes);
}

}  // namespace gk::ops
