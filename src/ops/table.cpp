#include "ops/table.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "ops/narrow.h"

namespace gk::ops {
namespace {

using ir::Fn;
using ir::Op;
using ir::Requirement;
using ir::Type;
using ir::Value;

template <class... Args>
void expect(bool condition, FormatString<Args...> pattern, const Args&... arguments) {
  if (!condition) fail(ErrorKind::invalid_model, pattern, arguments...);
}

/// What a shape rule sees.
class Context {
 public:
  Context(const ir::Instruction& instruction, std::vector<Requirement>& requirements)
      : self(instruction), attributes(instruction.attributes), requirements_(requirements) {}

  Value operator[](std::size_t index) const { return self.inputs[index]; }

  std::int64_t axis(std::int64_t axis) const {
    expect(axis >= 0 && axis < self.inputs[0]->rank(), "there is no axis {} in a tensor of shape {}", axis,
           self.inputs[0]->dims());
    return axis;
  }

  void require(Requirement::Kind kind, Expr a, Expr b, const char* what) {
    Requirement requirement{kind, a, b, self.origin, what};
    if (needs_check(requirement)) requirements_.push_back(std::move(requirement));
  }
  void at_most(Expr a, Expr b, const char* what) { require(Requirement::Kind::at_most, a, b, what); }

  /// Requires two sizes to be equal, and gives the plainer one.
  Expr same(Expr a, Expr b, const char* what) {
    if (a == b) return a;
    require(Requirement::Kind::equal, a, b, what);
    return plainer_size(a, b);
  }

  Dims same(Dims a, const Dims& b, const char* what) {
    expect(a.size() == b.size(), "{} differ in rank: {} and {}", what, a, b);
    for (std::size_t i = 0; i < a.size(); ++i) a[i] = same(a[i], b[i], what);
    return a;
  }

  /// The result's element type, from operands [first, last), which must all be floats or all be alike.
  DType element(std::size_t first, std::size_t last) const {
    const DType type = self.inputs[first]->dtype();
    const auto mixes = [](DType other) { return is_float(other) && !is_coded(other); };
    for (std::size_t i = first; i < last; ++i) {
      const DType other = self.inputs[i]->dtype();
      expect(other == type || (mixes(other) && mixes(type)),
             "{} needs operands of one type, but has {} and {}", name(), type, other);
    }
    return mixes(type) && attributes.has("type") ? attributes.type() : type;
  }
  DType element() const { return element(0, 1); }

  DType float_element(std::size_t count = 1) const {
    const DType type = element(0, count);
    expect(is_float(type) && !is_coded(type), "{} needs floating-point operands, but has {}", name(), type);
    return type;
  }

  void expect_indices(std::size_t operand) const {
    const DType type = self.inputs[operand]->dtype();
    expect(is_integer(type) && !is_coded(type), "indices must be integers, but are {}", type);
  }

  void expect_scalar(std::size_t operand) const {
    expect(self.inputs[operand]->elements() == 1, "operand {} of {} must have one element, but has shape {}",
           operand, name(), self.inputs[operand]->dims());
  }

  std::string_view name() const { return self.is(Op::map) ? to_string(attributes.fn()) : to_string(self.op); }

  const ir::Instruction& self;
  const ir::Attributes& attributes;

 private:
  std::vector<Requirement>& requirements_;
};

Type given_type(Context& c) { return c.self.type; }
Type constant_type(Context& c) { return {c.self.literal.type(), to_dims(c.self.literal.shape())}; }
Type iota_type(Context& c) { return {DType::i64, {c.attributes.expr("size")}}; }
Type declared_type(Context& c) { return {c.attributes.type(), c.attributes.dims("dims")}; }
Type convert_type(Context& c) { return {c.attributes.type(), c[0]->dims()}; }

Type dim_value_type(Context& c) {
  const Ints& shape = c.attributes.ints("shape");
  expect(element_count(shape) == std::ssize(c.attributes.dims("values")),
         "dim_value has the wrong number of values");
  return {c.attributes.has("type") ? c.attributes.type() : DType::i64, to_dims(shape)};
}

Type map_type(Context& c) {
  const Fn fn = c.attributes.fn();
  const std::size_t count = c.self.inputs.size();
  expect(std::cmp_equal(count, arity(fn)), "{} takes {} operands, but has {}", fn, arity(fn), count);
  Dims dims = c[0]->dims();
  for (std::size_t i = 1; i < count; ++i)
    dims = c.same(dims, c[i]->dims(), "the operands of an elementwise operation");
  if (fn == Fn::select) {
    expect(c[0]->dtype() == DType::boolean, "a condition must be bool, but is {}", c[0]->dtype());
    return {c.element(1, 3), dims};
  }
  const DType type =
      fn >= Fn::sqrt && fn <= Fn::gelu_tanh && fn != Fn::relu ? c.float_element() : c.element(0, count);
  expect(!is_coded(type), "{} is not defined on {}: convert it first", fn, type);
  const bool on_bits = fn == Fn::bit_not || (fn >= Fn::bit_and && fn <= Fn::shift_right);
  expect(!on_bits || !is_float(type), "{} needs integers or bools, but has {}", fn, type);
  return {is_predicate(fn) ? DType::boolean : type, dims};
}

Type bitcast_type(Context& c) {
  expect(size_of(c.attributes.type()) == size_of(c[0]->dtype()),
         "cannot reinterpret {} as {}: they differ in size", c[0]->dtype(), c.attributes.type());
  return convert_type(c);
}

Type reshape_type(Context& c) {
  const Dims& dims = c.attributes.dims("dims");
  expect(!provably_ne(product(dims), c[0]->elements()),
         "cannot reshape {} to {}: the numbers of elements differ", c[0]->dims(), dims);
  for (const Expr dim : dims) c.at_most(0, dim, "a dimension of a reshape");
  c.same(c[0]->elements(), product(dims), "the number of elements in a reshape");
  return {c.element(), dims};
}

Type transpose_type(Context& c) {
  const Ints& permutation = c.attributes.ints("permutation");
  Ints sorted = permutation;
  std::sort(sorted.begin(), sorted.end());
  expect(
      std::ssize(sorted) == c[0]->rank() && std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(),
      "{{{}}} is not a permutation of the axes of {}", join(permutation), c[0]->dims());
  Dims dims;
  for (const std::int64_t axis : permutation) dims.push_back(c[0]->dim(c.axis(axis)));
  return {c.element(), dims};
}

Type broadcast_type(Context& c) {
  const Dims& dims = c.attributes.dims("dims");
  expect(dims.size() == c[0]->dims().size(), "cannot broadcast {} to {}", c[0]->dims(), dims);
  for (std::size_t i = 0; i < dims.size(); ++i) {
    c.at_most(0, dims[i], "a broadcast dimension");
    c.require(Requirement::Kind::equal_or_one, c[0]->dims()[i], dims[i], "a broadcast dimension");
  }
  return {c.element(), dims};
}

Type slice_type(Context& c) {
  const Ints& axes = c.attributes.ints("axes");
  const Dims& starts = c.attributes.dims("starts");
  const Dims& ends = c.attributes.dims("ends");
  const Ints steps = c.attributes.has("steps") ? c.attributes.ints("steps") : Ints(axes.size(), 1);
  expect(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
         "a slice needs a start, an end and a step for each axis");
  Dims dims = c[0]->dims();
  for (std::size_t i = 0; i < axes.size(); ++i) {
    expect(steps[i] != 0, "a slice's step must not be 0");
    const Expr size = floor_div(ends[i] - starts[i], steps[i]);
    const Expr whole = std::exchange(dims[c.axis(axes[i])], size);
    c.at_most(0, size, "the size of a slice");
    // An empty slice reads nothing, wherever it starts.
    const Expr last = ends[i] - steps[i];
    const Expr low = steps[i] > 0 ? starts[i] : last;
    const Expr high = steps[i] > 0 ? last : starts[i];
    if (!provably_le(0, low)) c.at_most(0, min(size, 1) * low, "the start of a slice");
    if (!provably_lt(high, whole)) c.at_most(min(size, 1) * (high + 1), whole, "the end of a slice");
  }
  return {c.element(), dims};
}

Type pad_type(Context& c) {
  const Dims& before = c.attributes.dims("before");
  const Dims& after = c.attributes.dims("after");
  Dims dims = c[0]->dims();
  expect(before.size() == dims.size() && after.size() == dims.size(),
         "padding {} needs two amounts for each axis", dims);
  c.expect_scalar(1);
  for (std::size_t i = 0; i < dims.size(); ++i) {
    c.at_most(0, before[i], "an amount of padding");
    c.at_most(0, after[i], "an amount of padding");
    dims[i] = before[i] + dims[i] + after[i];
  }
  return {c.element(0, 2), dims};
}

Type concat_type(Context& c) {
  const std::int64_t axis = c.axis(c.attributes.integer("axis"));
  Dims dims = c[0]->dims();
  for (std::size_t i = 1; i < c.self.inputs.size(); ++i) {
    Dims other = c[i]->dims();
    expect(other.size() == dims.size(), "cannot concatenate {} and {}: they differ in rank", c[0]->dims(),
           other);
    dims[axis] = dims[axis] + other[axis];
    other[axis] = dims[axis];
    dims = c.same(dims, other, "the other dimensions of a concatenation");
  }
  return {c.element(0, c.self.inputs.size()), dims};
}

Type window_type(Context& c) {
  const Dims& sizes = c.attributes.dims("sizes");
  const Dims& counts = c.attributes.dims("counts");
  const Ints& strides = c.attributes.ints("strides");
  const Ints& dilations = c.attributes.ints("dilations");
  const std::size_t n = sizes.size();
  Dims dims = c[0]->dims();
  expect(n <= dims.size() && counts.size() == n && strides.size() == n && dilations.size() == n,
         "a window over {} needs a size, stride, dilation and count for each of its axes", dims);
  for (std::size_t i = 0; i < n; ++i) {
    expect(strides[i] > 0 && dilations[i] > 0, "strides and dilations must be positive");
    const Expr whole = std::exchange(dims[dims.size() - n + i], counts[i]);
    const Expr reach = (counts[i] - 1) * strides[i] + (sizes[i] - 1) * dilations[i] + 1;
    c.at_most(0, counts[i], "the number of windows");
    c.at_most(0, sizes[i], "the size of a window");
    if (!provably_le(reach, whole))
      c.at_most(min(counts[i], 1) * reach, whole, "the reach of the last window");
  }
  dims.insert(dims.end(), sizes.begin(), sizes.end());
  return {c.element(), dims};
}

Type gather_type(Context& c) {
  const std::int64_t axis = c.axis(c.attributes.integer("axis"));
  c.expect_indices(1);
  Dims dims = c[0]->dims();
  c.at_most(min(c[1]->elements(), 1), dims[axis], "an axis that is indexed");
  dims.insert(dims.erase(dims.begin() + axis), c[1]->dims().begin(), c[1]->dims().end());
  return {c.element(), dims};
}

Type scatter_type(Context& c) {
  c.expect_indices(1);
  expect(c[1]->rank() == 1, "the indices of a scatter must be a vector, but have shape {}", c[1]->dims());
  expect(c[0]->dtype() == c[2]->dtype() || (is_float(c[0]->dtype()) && is_float(c[2]->dtype())),
         "cannot scatter {} into {}", c[2]->dtype(), c[0]->dtype());
  Dims rows = c[0]->dims();
  c.at_most(min(c[1]->dim(0), 1), c[0]->dim(0), "an axis that is indexed");
  rows[0] = c[1]->dim(0);
  c.same(rows, c[2]->dims(), "the updates of a scatter");
  return {c.element(), c[0]->dims()};
}

Type reduce_type(Context& c) {
  Dims dims = c[0]->dims();
  for (const std::int64_t axis : c.attributes.ints("axes")) dims[c.axis(axis)] = 1;
  return {c.element(), dims};
}

Type scan_type(Context& c) {
  c.axis(c.attributes.integer("axis"));
  return {c.element(), c[0]->dims()};
}

Type topk_type(Context& c) {
  Dims dims = c[0]->dims();
  const Expr k = c.attributes.expr("k");
  c.at_most(0, k, "the k of a top-k");
  c.at_most(k, std::exchange(dims[c.axis(c.attributes.integer("axis"))], k), "the k of a top-k");
  return {DType::i64, dims};
}

DType product_element(Context& c) { return is_8bit_product(c.self) ? DType::f32 : c.element(0, 2); }

Type int4_matmul_type(Context& c) {
  const std::int64_t group = c.attributes.integer("int4_group");
  expect(group >= min_int4_group && std::has_single_bit(static_cast<std::uint64_t>(group)),
         "a group of 4-bit weights must be a power of two from {}, but is {}", min_int4_group, group);
  expect(c.self.inputs.size() > 2 && c[0]->rank() >= 2 && c[1]->rank() == 2 && c[1]->dtype() == DType::u8,
         "a product with 4-bit weights needs a matrix, a uint8 matrix of codes, and scales");
  const Expr depth = c.same(c[0]->dim(-1), c[1]->dim(0) * 2, "the inner dimensions of a matrix product");
  c.same(mod(depth, group), 0, "the rows left over by the groups of 4-bit weights");
  for (std::size_t i = 2; i < c.self.inputs.size(); ++i) {
    expect(c[i]->dtype() == c[0]->dtype(), "the scales and zeros of 4-bit weights must be {}, but are {}",
           c[0]->dtype(), c[i]->dtype());
    c.same({floor_div(depth, group), c[1]->dim(1)}, c[i]->dims(), "the scales of 4-bit weights");
  }
  Dims dims = c[0]->dims();
  dims.back() = c[1]->dim(1);
  return {c.float_element(), dims};
}

Type matmul_type(Context& c) {
  if (is_int4_product(c.self)) return int4_matmul_type(c);
  expect(c.self.inputs.size() == 2, "matmul cannot take {} operands", c.self.inputs.size());
  const Dims& a = c[0]->dims();
  const Dims& b = c[1]->dims();
  expect(a.size() >= 2 && (b.size() == 2 || b.size() == a.size()), "cannot multiply {} by {}", a, b);
  expect(!provably_ne(a.back(), c[1]->dim(-2)), "cannot multiply {} by {}: the inner dimensions differ", a,
         b);
  c.same(a.back(), c[1]->dim(-2), "the inner dimensions of a matrix product");
  Dims dims = a;
  for (std::size_t i = 0; i + 2 < b.size(); ++i)
    dims[i] = c.same(a[i], b[i], "the batches of a matrix product");
  dims.back() = b.back();
  return {product_element(c), dims};
}

Type conv_type(Context& c) {
  const Dims& x = c[0]->dims();
  const Dims& w = c[1]->dims();
  const Ints& strides = c.attributes.ints("strides");
  const Ints& dilations = c.attributes.ints("dilations");
  const Dims& before = c.attributes.dims("before");
  const Dims& after = c.attributes.dims("after");
  const std::int64_t groups = c.attributes.integer("groups");
  const std::size_t n = strides.size();
  expect(n > 0 && x.size() == n + 2 && w.size() == n + 2 && dilations.size() == n && before.size() == n &&
             after.size() == n,
         "a convolution of {} with {} needs a stride, a dilation and two pads for each spatial axis", x, w);
  expect(groups > 0, "a convolution needs at least one group, but has {}", groups);

  const bool transposed = c.self.is(Op::conv_transpose);
  c.same(x[1], transposed ? w[0] : w[1] * groups, "the input channels of a convolution");
  c.same(mod(w[0], groups), 0, "the channels left over by a convolution's groups");
  Dims dims{x[0], transposed ? w[1] * groups : w[0]};
  for (std::size_t i = 0; i < n; ++i) {
    expect(strides[i] > 0 && dilations[i] > 0, "strides and dilations must be positive");
    c.at_most(1, w[i + 2], "the size of a convolution's window");
    const Expr reach = (w[i + 2] - 1) * dilations[i] + 1;
    const Expr pads = before[i] + after[i];
    if (transposed) {
      dims.push_back((x[i + 2] - 1) * strides[i] + reach - pads);
      c.at_most(0, dims.back(), "the result of a transposed convolution");
    } else {
      c.at_most(0, before[i], "the padding of a convolution");
      c.at_most(0, after[i], "the padding of a convolution");
      c.at_most(reach, x[i + 2] + pads, "a convolution's window in its padded input");
      dims.push_back(floor_div(x[i + 2] + pads - reach, strides[i]) + 1);
    }
  }
  return {product_element(c), dims};
}

Type nonzero_type(Context& c) {
  expect(c[0]->rank() == 1, "nonzero needs a vector, but has shape {}", c[0]->dims());
  return {DType::i64, {c.attributes.dims("defines").at(0)}};
}

Type marking_nms_type(Context& c) {
  expect(c.self.inputs.size() == 4 && c[0]->rank() == 3 && c[0]->dtype() == DType::f32 &&
             c[1]->dtype() == DType::i64 && c[2]->type == Type{DType::i64, {1}} &&
             c[3]->type == Type{DType::f64, {1}},
         "an nms that defines no size needs fp32 boxes, int64 counts, an int64 limit and an fp64 threshold");
  c.same(c[0]->dim(2), 4, "the coordinates of a box");
  c.same(c[1]->dims(), {c[0]->dim(0)}, "rows of boxes and their counts");
  return {DType::boolean, {c[0]->dim(0), c[0]->dim(1)}};
}

Type nms_type(Context& c) {
  if (!c.attributes.has("defines")) return marking_nms_type(c);
  expect(c.self.inputs.size() == 5, "nms needs 5 operands, but has {}", c.self.inputs.size());
  expect(c[0]->rank() == 3 && c[1]->rank() == 3,
         "boxes and scores must have rank 3, but have shapes {} and {}", c[0]->dims(), c[1]->dims());
  c.same({c[1]->dim(0), c[1]->dim(2), 4}, c[0]->dims(), "boxes and their scores");
  for (const std::size_t operand : {2, 3, 4}) c.expect_scalar(operand);
  return {DType::i64, {c.attributes.dims("defines").at(0), 3}};
}

Type scalar_operand_type(Context& c) {
  c.expect_scalar(0);
  return c[0]->type;
}

Type get_type(Context& c) { return c[0]->tuple.at(c.attributes.integer("index")); }

Type softmax_type(Context& c) { return {c.float_element(), scan_type(c).dims}; }

Type norm_type(Context& c) {
  for (const std::int64_t axis : c.attributes.ints("axes")) c.axis(axis);
  if (c.attributes.has("groups")) {
    expect(c.attributes.integer("groups") > 0, "a group norm needs at least one group");
    c.same(mod(c[0]->dim(1), c.attributes.integer("groups")), 0, "the channels left over by a norm's groups");
  }
  return {c.float_element(), c[0]->dims()};
}

Type attention_type(Context& c) {
  for (Value operand : c.self.inputs)
    expect(operand->rank() == 4, "attention needs rank 4, but has {}", operand->dims());
  const Dims& q = c[0]->dims();
  const Dims& k = c[1]->dims();
  const Dims& v = c[2]->dims();
  c.same({q[0], k[1], k[2], q[3]}, k, "the queries and keys of attention");
  c.same({k[0], k[1], k[2], v[3]}, v, "the keys and values of attention");
  c.same(mod(q[1], k[1]), 0, "the query heads left over by the key heads");
  const Expr batch = c.self.attributes.has("bias_period") ? c.self.attributes.integer("bias_period") : q[0];
  for (std::size_t i = 3; i < c.self.inputs.size(); ++i)
    c.same({i == 3 ? batch : q[0], q[1], q[2], k[2]}, c[i]->dims(), "the scores and bias of attention");
  return {c.float_element(c.self.inputs.size()), {q[0], q[1], q[2], v[3]}};
}

struct Row {
  Op op;
  std::size_t least_operands;
  std::size_t most_operands;
  Type (*rule)(Context&);
};

constexpr std::size_t kAny = SIZE_MAX;
constexpr Row kTable[] = {
    {Op::param, 0, 0, given_type},
    {Op::constant, 0, 0, constant_type},
    {Op::iota, 0, 0, iota_type},
    {Op::dim_value, 0, 0, dim_value_type},
    {Op::random, 0, 0, declared_type},
    {Op::map, 1, 3, map_type},
    {Op::convert, 1, 1, convert_type},
    {Op::bitcast, 1, 1, bitcast_type},
    {Op::reshape, 1, 1, reshape_type},
    {Op::transpose, 1, 1, transpose_type},
    {Op::broadcast, 1, 1, broadcast_type},
    {Op::slice, 1, 1, slice_type},
    {Op::pad, 2, 2, pad_type},
    {Op::concat, 1, kAny, concat_type},
    {Op::window, 1, 1, window_type},
    {Op::gather, 2, 2, gather_type},
    {Op::scatter, 3, 3, scatter_type},
    {Op::reduce, 1, 1, reduce_type},
    {Op::scan, 1, 1, scan_type},
    {Op::topk, 1, 1, topk_type},
    {Op::matmul, 2, 4, matmul_type},
    {Op::conv, 2, 2, conv_type},
    {Op::nonzero, 1, 1, nonzero_type},
    {Op::nms, 4, 5, nms_type},
    {Op::read_size, 1, 1, scalar_operand_type},
    {Op::branch, 1, kAny, given_type},
    {Op::loop, 2, kAny, given_type},
    {Op::get, 1, 1, get_type},
    {Op::buffer, 0, 0, declared_type},
    {Op::custom, 0, kAny, declared_type},
    {Op::check, 1, 1, scalar_operand_type},
    {Op::softmax, 1, 1, softmax_type},
    {Op::norm, 1, 1, norm_type},
    {Op::attention, 3, 5, attention_type},
    {Op::conv_transpose, 2, 2, conv_type},
};

int intricacy(Expr size) {
  int nodes = size.is_constant() ? 0 : 1;
  for (const Expr operand : size.operands()) nodes += 1 + intricacy(operand);
  return nodes;
}

}  // namespace

Expr plainer_size(Expr a, Expr b) { return intricacy(b) < intricacy(a) ? b : a; }

bool needs_check(const Requirement& requirement) {
  const auto& [kind, a, b, origin, what] = requirement;
  if (a == b) return false;
  switch (kind) {
    case Requirement::Kind::equal:
      expect(!provably_ne(a, b), "{} must agree, but are {} and {}", what, a, b);
      return true;
    case Requirement::Kind::at_most:
      if (provably_le(a, b)) return false;
      expect(!provably_lt(b, a), "for {}, {} must be at most {}", what, a, b);
      return true;
    default:
      expect(!provably_ne(a, 1) || !provably_ne(a, b), "{} must be 1 or {}, but is {}", what, b, a);
      return a != 1 && !(b.kind() == Expr::Kind::stretch && b.operands()[0] == a);
  }
}

Type infer_type(const ir::Instruction& instruction, std::vector<Requirement>& requirements) {
  const Row& row = kTable[static_cast<std::size_t>(instruction.op)];
  GK_ASSERT(row.op == instruction.op);
  const std::size_t count = instruction.inputs.size();
  expect(count >= row.least_operands && count <= row.most_operands, "{} cannot take {} operands", row.op,
         count);
  Context context(instruction, requirements);
  return row.rule(context);
}

}  // namespace gk::ops
