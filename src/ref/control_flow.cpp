#include "ref/control_flow.h"

#include <algorithm>

#include "base/error.h"

namespace gk::ref {
namespace {

using Tensors = std::vector<Tensor>;

bool is_defined_by(const ir::Instruction& instruction, Expr dim) {
  if (!instruction.attributes.has("defines")) return false;
  const Dims& defined = instruction.attributes.dims("defines");
  return std::find(defined.begin(), defined.end(), dim) != defined.end();
}

Tensor stack(const ir::Instruction& loop, const ir::Type& type, const Tensors& items, const Bindings& sizes) {
  if (items.empty()) {
    Ints shape{0};
    for (const Expr dim : std::span(type.dims).subspan(1)) {
      shape.push_back(is_defined_by(loop, dim) ? 0 : sizes(dim));
    }
    return {type.dtype, shape};
  }
  Ints shape = items[0].shape();
  shape.insert(shape.begin(), std::ssize(items));
  Tensor result(type.dtype, shape);
  std::byte* next = result.data();
  for (const Tensor& item : items) {
    if (item.shape() != items[0].shape()) {
      fail(
          ErrorKind::invalid_input,
          "node {}: a scan output must keep its shape, but was {{{}}} in one iteration and {{{}}} in another",
          quote(loop.origin), join(items[0].shape()), join(item.shape()));
    }
    GK_ASSERT(item.type() == type.dtype);
    next = std::copy_n(item.data(), item.bytes(), next);
  }
  return result;
}

Tensors run_loop(const ir::Instruction& loop, std::span<const Tensor> inputs, const Bindings& sizes,
                 const BodyRunner& run_body) {
  const std::int64_t carried = loop.attributes.integer("carried");
  const std::int64_t limit = inputs[0].get_int(0);
  Tensors arguments(inputs.begin(), inputs.end());
  std::vector<Tensors> scanned(loop.tuple.size() - carried);
  for (std::int64_t iteration = 0; iteration < limit && arguments[1].get_int(0) != 0; ++iteration) {
    arguments[0] = Tensor::of_ints(DType::i64, {}, {&iteration, 1});
    const Tensors results = run_body(0, arguments, sizes);
    std::copy_n(results.begin(), 1 + carried, arguments.begin() + 1);
    for (std::size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(results[1 + carried + i]);
  }
  Tensors results(arguments.begin() + 2, arguments.begin() + 2 + carried);
  for (const Tensors& items : scanned)
    results.push_back(stack(loop, loop.tuple[results.size()], items, sizes));
  return results;
}

}  // namespace

Tensors run_control_flow(const ir::Instruction& instruction, std::span<const Tensor> inputs, Bindings& sizes,
                         const BodyRunner& run_body) {
  Tensors results = instruction.is(ir::Op::loop)
                        ? run_loop(instruction, inputs, sizes, run_body)
                        : run_body(inputs[0].get_int(0) != 0 ? 0 : 1, inputs.subspan(1), sizes);
  GK_ASSERT(results.size() == instruction.tuple.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Dims& dims = instruction.tuple[i].dims;
    GK_ASSERT(dims.size() == results[i].shape().size());
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (is_defined_by(instruction, dims[axis])) sizes.set(dims[axis], results[i].shape()[axis]);
    }
  }
  return results;
}

}  // namespace gk::ref
