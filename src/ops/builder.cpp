#include "ops/builder.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "ops/fold.h"
#include "ops/table.h"

namespace gk::ops {
namespace {

bool is_identity(const ir::Instruction& instruction) {
  if (instruction.inputs.empty() || instruction.inputs[0]->type != instruction.type) return false;
  const ir::Attributes& attributes = instruction.attributes;
  switch (instruction.op) {
    case Op::convert:
    case Op::bitcast:
    case Op::reshape:
    case Op::broadcast:
    case Op::pad:
    case Op::reduce:
    case Op::concat: return true;
    case Op::transpose: return attributes.ints("permutation") == axis_range(0, instruction.rank());
    case Op::slice: {
      const Dims& starts = attributes.dims("starts");
      return !attributes.has("steps") &&
             std::all_of(starts.begin(), starts.end(), [](Expr s) { return s == 0; });
    }
    default: return false;
  }
}

/// A size without the limits that leave 1 as it is and make nothing else 1, as slicing by a length puts on
/// it.
Expr unclamped(Expr size) {
  const bool is_min = size.kind() == Expr::Kind::min;
  if (!is_min && size.kind() != Expr::Kind::max) return size;
  const std::optional<std::int64_t> limit = size.operands()[0].constant();
  return limit && (is_min ? *limit > 1 : *limit < 1) ? unclamped(size.operands()[1]) : size;
}

/// Whether two sizes are 1 together or not at all, so that broadcasting them only asks that they be equal.
bool never_stretch(Expr a, Expr b) {
  return unclamped(a) == unclamped(b) || (provably_ne(a, 1) && provably_ne(b, 1));
}

}  // namespace

Value Builder::make(Op op, Values inputs, ir::Attributes attributes) {
  return remake({.op = op, .attributes = std::move(attributes)}, std::move(inputs));
}

Value Builder::remake(const ir::Instruction& model, Values inputs) {
  ir::Instruction instruction{
      model.op,    std::move(inputs), model.attributes, model.type,
      model.tuple, model.modules,     model.literal,    origin_.empty() ? model.origin : origin_};
  std::vector<ir::Requirement> requirements;
  instruction.type = infer_type(instruction, requirements);
  for (ir::Requirement& requirement : requirements) module_.require(std::move(requirement));
  if (is_identity(instruction)) return instruction.inputs[0];
  if (!model.is(Op::constant) && !model.is(Op::dim_value) && !model.is(Op::param)) {
    if (Value folded = fold(*this, instruction)) return folded;
  }
  return module_.add(std::move(instruction));
}

Value Builder::param(const std::string& name, ir::Type type) {
  return module_.add(
      {.op = Op::param, .attributes = {{"name", name}}, .type = std::move(type), .origin = name});
}

Value Builder::constant(Tensor value) {
  ir::Type type{value.type(), to_dims(value.shape())};
  return module_.add(
      {.op = Op::constant, .type = std::move(type), .literal = std::move(value), .origin = origin_});
}

Value Builder::scalar(DType type, double value) {
  return constant(Tensor::of_doubles(type, {}, {&value, 1}));
}
Value Builder::integer(std::int64_t value, DType type) {
  return constant(Tensor::of_ints(type, {}, {&value, 1}));
}
Value Builder::scalar_like(Value like, double value) { return scalar(compute_type(like->dtype()), value); }
Value Builder::full(const Dims& dims, DType type, double value) {
  return broadcast(scalar(type, value), dims);
}

Value Builder::iota(Expr size) {
  require_at_most(0, size, "the length of a range");
  return make(Op::iota, {}, {{"size", size}});
}

Value Builder::size_value(Expr size) {
  if (size.is_constant()) return integer(size.value());
  return make(Op::dim_value, {}, {{"values", Dims{size}}, {"shape", Ints{}}, {"type", DType::i64}});
}

Value Builder::size_values(const Dims& sizes) {
  const Ints shape{std::ssize(sizes)};
  if (const auto values = to_constants(sizes)) return constant(Tensor::of_ints(DType::i64, shape, *values));
  return make(Op::dim_value, {}, {{"values", sizes}, {"shape", shape}, {"type", DType::i64}});
}

Value Builder::map(Fn fn, Values inputs) {
  ir::Attributes attributes{{"fn", fn}};
  const std::size_t first = fn == Fn::select ? 1 : 0;
  if (inputs.size() == first + 2 && !is_predicate(fn)) {
    // The result is as wide as the wider operand, unless that is a lone scalar.
    Value a = inputs[first];
    Value b = inputs[first + 1];
    const auto outweighs = [](Value x, Value y) {
      if ((x->rank() == 0) != (y->rank() == 0)) return y->rank() == 0;
      return size_of(x->dtype()) > size_of(y->dtype());
    };
    if (is_float(a->dtype()) && a->dtype() != b->dtype() && outweighs(b, a))
      attributes.set({"type", b->dtype()});
  }
  Dims dims;
  for (Value input : inputs) dims = broadcast_dims(dims, input->dims());
  for (Value& input : inputs) input = broadcast(input, dims);
  return make(Op::map, std::move(inputs), std::move(attributes));
}

Value Builder::convert(Value x, DType type) { return make(Op::convert, {x}, {{"type", type}}); }
Value Builder::bitcast(Value x, DType type) { return make(Op::bitcast, {x}, {{"type", type}}); }

Value Builder::reshape(Value x, const Dims& dims) {
  if (x->is(Op::reshape) && x->inputs[0]->dtype() == x->dtype()) x = x->inputs[0];
  return make(Op::reshape, {x}, {{"dims", dims}});
}

Value Builder::unsqueeze(Value x, std::int64_t axis) {
  Dims dims = x->dims();
  dims.insert(dims.begin() + normalize_axis(axis, x->rank() + 1), 1);
  return reshape(x, dims);
}

Value Builder::squeeze(Value x, std::int64_t axis) {
  Dims dims = x->dims();
  require_equal(x->dim(axis), 1, "an axis that is squeezed and 1");
  dims.erase(dims.begin() + normalize_axis(axis, x->rank()));
  return reshape(x, dims);
}

Value Builder::transpose(Value x, const Ints& permutation) {
  Ints axes = permutation;
  for (std::int64_t& axis : axes) axis = normalize_axis(axis, x->rank());
  return make(Op::transpose, {x}, {{"permutation", axes}});
}

Value Builder::swap_axes(Value x, std::int64_t first, std::int64_t second) {
  Ints permutation = axis_range(0, x->rank());
  std::swap(permutation[normalize_axis(first, x->rank())], permutation[normalize_axis(second, x->rank())]);
  return transpose(x, permutation);
}

Value Builder::broadcast(Value x, const Dims& dims) {
  if (x->dims() == dims) return x;
  if (x->dims().size() > dims.size())
    fail(ErrorKind::invalid_model, "cannot broadcast {} to {}", x->dims(), dims);
  Dims from(dims.size() - x->dims().size(), 1);
  from.insert(from.end(), x->dims().begin(), x->dims().end());
  for (std::size_t i = 0; i < dims.size(); ++i) {
    // A size that cannot be stretched must be the target's. Saying so spares kernels a run-time choice.
    if (from[i] != 1 && from[i] != dims[i] &&
        (dims[i] == 1 || provably_ne(from[i], 1) || never_stretch(from[i], dims[i]))) {
      require_equal(from[i], dims[i], "broadcast dimensions");
      from[i] = dims[i];
    }
  }
  return make(Op::broadcast, {reshape(x, from)}, {{"dims", dims}});
}

Value Builder::slice(Value x, std::int64_t axis, Expr start, Expr size, std::int64_t step) {
  if (size == 1) step = 1;
  ir::Attributes attributes{{"axes", Ints{normalize_axis(axis, x->rank())}},
                            {"starts", Dims{start}},
                            {"ends", Dims{start + size * step}}};
  if (step != 1) attributes.set({"steps", Ints{step}});
  return make(Op::slice, {x}, std::move(attributes));
}

Value Builder::pad(Value x, const Dims& before, const Dims& after, Value value) {
  return make(Op::pad, {x, value == nullptr ? scalar(x->dtype(), 0) : reshape(value, {})},
              {{"before", before}, {"after", after}});
}

Value Builder::concat(Values inputs, std::int64_t axis) {
  if (inputs.empty()) fail(ErrorKind::invalid_model, "a concatenation needs at least one operand");
  Value first = inputs.front();
  axis = normalize_axis(axis, first->rank());
  std::erase_if(inputs, [&](Value input) { return input->rank() == first->rank() && input->dim(axis) == 0; });
  return inputs.empty() ? first : make(Op::concat, std::move(inputs), {{"axis", axis}});
}

Value Builder::gather(Value x, Value indices, std::int64_t axis) {
  return make(Op::gather, {x, indices}, {{"axis", normalize_axis(axis, x->rank())}});
}

Value Builder::reduce(Fn fn, Value x, Ints axes) {
  for (std::int64_t& axis : axes) axis = normalize_axis(axis, x->rank());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return make(Op::reduce, {x}, {{"fn", fn}, {"axes", axes}});
}

Value Builder::mean(Value x, const Ints& axes) {
  const DType wide = compute_type(x->dtype());
  Value sum = reduce(Fn::add, convert(x, wide), axes);
  Expr count = 1;
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    if (sum->dim(axis) != x->dim(axis)) count = count * x->dim(axis);
  }
  return convert(div(sum, convert(size_value(count), wide)), x->dtype());
}

Value Builder::matmul(Value a, Value b) {
  if (a->rank() == 0 || b->rank() == 0) {
    fail(ErrorKind::invalid_model, "cannot multiply {} by {}: a matrix product takes no scalar", a->dims(),
         b->dims());
  }
  if (b->rank() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  if (a->rank() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  const auto batch_of = [](Value x) { return Dims(x->dims().begin(), x->dims().end() - 2); };
  const auto with_batch = [&](Value x, Dims dims) {
    dims.insert(dims.end(), x->dims().end() - 2, x->dims().end());
    return broadcast(x, dims);
  };
  const Dims batch = broadcast_dims(batch_of(a), batch_of(b));
  b = product(batch_of(b)) == 1 ? reshape(b, {b->dim(-2), b->dim(-1)}) : with_batch(b, batch);
  return make(Op::matmul, {with_batch(a, batch), b});
}

Value Builder::softmax(Value x, std::int64_t axis) {
  return make(Op::softmax, {x}, {{"axis", normalize_axis(axis, x->rank())}});
}

Dims Builder::broadcast_dims(const Dims& a, const Dims& b) {
  Dims dims(std::max(a.size(), b.size()) - a.size(), 1);
  dims.insert(dims.end(), a.begin(), a.end());
  for (std::size_t i = 0; i < b.size(); ++i) {
    Expr& x = dims[dims.size() - b.size() + i];
    const Expr y = b[i];
    if (x == y || y == 1) continue;
    if (x != 1 && never_stretch(x, y)) {
      if (provably_ne(x, y))
        fail(ErrorKind::invalid_model, "the shapes {} and {} do not broadcast together", a, b);
      require_equal(x, y, "broadcast dimensions");
      x = plainer_size(x, y);
      continue;
    }
    // One order for the operands, so that adding x to y and y to x gives the same size.
    const bool y_first = provably_ne(y, 1) || (y.kind() == Expr::Kind::stretch && y.contains(x)) ||
                         (!provably_ne(x, 1) && !x.contains(y) && y.hash() < x.hash());
    const Expr result = y_first ? stretch(y, x) : stretch(x, y);
    for (const Expr size : {x, y})
      require({ir::Requirement::Kind::equal_or_one, size, result, origin_, "a broadcast dimension"});
    x = result;
  }
  return dims;
}

void Builder::require(ir::Requirement requirement) {
  if (needs_check(requirement)) module_.require(std::move(requirement));
}

void Builder::require_equal(Expr a, Expr b, const std::string& what) {
  require({ir::Requirement::Kind::equal, a, b, origin_, what});
}

void Builder::require_at_most(Expr a, Expr b, const std::string& what) {
  require({ir::Requirement::Kind::at_most, a, b, origin_, what});
}

std::int64_t normalize_axis(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank)
    fail(ErrorKind::invalid_model, "there is no axis {} in a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints axis_range(std::int64_t first, std::int64_t last) {
  Ints axes(std::max<std::int64_t>(last - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace gk::ops
