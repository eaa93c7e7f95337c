// Operators that make a tensor from nothing but sizes and scalars.
#include "import/onnx/operators/families.h"
#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"

namespace gk::onnx {
namespace {

Value constant(Node& node) {
  Builder& b = node.builder();
  if (node.has("value")) return b.constant(node.tensor("value"));
  if (node.has("sparse_value")) return b.constant(node.tensor("sparse_value"));
  if (node.has("value_int")) return b.integer(node.integer("value_int"));
  if (node.has("value_float")) return b.scalar(DType::f32, node.real("value_float", 0));
  if (node.has("value_ints")) {
    const Ints& values = node.ints("value_ints");
    return b.constant(Tensor::of_ints(DType::i64, {std::ssize(values)}, values));
  }
  if (node.has("value_floats")) {
    const std::vector<double> values = node.reals("value_floats");
    return b.constant(Tensor::of_doubles(DType::f32, {std::ssize(values)}, values));
  }
  if (node.has("value_string") || node.has("value_strings"))
    unsupported("tensors of strings are not supported");
  invalid("it has no value");
}

Value constant_of_shape(Node& node) {
  Builder& b = node.builder();
  Value value = node.has("value") ? b.constant(node.tensor("value")) : b.scalar(DType::f32, 0);
  if (value->elements() != 1) invalid("its value must have one element, but has shape {}", value->dims());
  return b.broadcast(b.reshape(value, {}), node.sizes_input(0));
}

Value range(Node& node) {
  Value start = node.scalar_input(0);
  Value limit = node.scalar_input(1);
  return ops::arange(node.builder(), start, limit, node.scalar_input(2));
}

Value eye_like(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0, 2);
  Value diagonal = b.add(ops::positions(b, x->dims(), 0), b.integer(node.integer("k", 0)));
  return b.convert(b.map(Fn::equal, {diagonal, ops::positions(b, x->dims(), 1)}),
                   node.dtype("dtype", x->dtype()));
}

}  // namespace

void add_generators(Registry& registry) {
  registry.add(standard_domain, {
                                    {"Constant", constant},
                                    {"ConstantOfShape", constant_of_shape},
                                    {"EyeLike", eye_like},
                                    {"Range", range},
                                });
}

}  // namespace gk::onnx
