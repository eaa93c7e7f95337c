#include "random/steps.h"

#include <algorithm>
#include <numbers>

#include "base/error.h"
#include "ops/builders/control_flow.h"
#include "ops/builders/convolution.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/selection.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::random_graphs {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;

constexpr int whole_bits = 3;
constexpr int exact_bits = 24;
constexpr int inexact = 100;
constexpr std::int64_t max_typical_elements = 40'000;
constexpr std::int64_t max_rank = 6;

/// Each step is a member that takes the term `x` and gives another.
class Steps {
 public:
  Steps(ops::Builder& builder, Dice& dice, Term other = {}) : b(builder), dice(dice), other(other) {}

  Expr size() {
    if (dice.one_in(3)) return size_symbols()[dice.between(0, 1)];
    return dice.pick({1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 16, 17, 32, 64, 128});
  }

  /// An input or a weight.
  Term leaf(const Dims& dims, DType type) {
    const bool is_whole = !is_float(type) || dice.one_in(2);
    const DType stored = type == DType::f32 && dice.one_in(5) ? dice.pick({DType::f16, DType::bf16}) : type;
    const std::optional<Ints> shape = to_constants(dims);
    const std::string name = format("{}{}", is_whole ? whole_prefix : "real", b.module().parameters().size());
    Value value = shape && other.value != nullptr && !dice.one_in(3)
                      ? b.constant(random_tensor(dice, stored, *shape, is_whole))
                      : b.param(name, {stored, dims});
    return {b.convert(value, type), is_whole ? whole_bits : exact_bits};
  }

  Term unary(Term x) {
    if (x.value->dtype() == DType::boolean) return {b.map(Fn::bit_not, {x.value}), 1};
    if (!is_float(x.value->dtype()) || dice.one_in(3)) {
      const Fn fn = is_exact(x) ? dice.pick({Fn::neg, Fn::abs, Fn::relu, Fn::sign, Fn::floor, Fn::round})
                                : dice.pick({Fn::neg, Fn::abs, Fn::relu});
      return {b.map(fn, {x.value}), x.bits};
    }
    const Fn fn = dice.pick({Fn::tanh, Fn::sigmoid, Fn::erf, Fn::gelu, Fn::gelu_tanh, Fn::silu, Fn::atan,
                             Fn::sqrt, Fn::rsqrt, Fn::log, Fn::exp, Fn::sin});
    Value operand = x.value;
    if (fn == Fn::sqrt || fn == Fn::rsqrt || fn == Fn::log) operand = at_least_one(operand);
    if (fn == Fn::exp || fn == Fn::sin) operand = ops::clip(b, operand, -3, 2);
    return {b.map(fn, {operand}), inexact};
  }

  Term binary(Term x) {
    Term y = partner(x, true);
    if (dice.one_in(2)) std::swap(x, y);
    const DType type = x.value->dtype();
    const int bits = std::max(x.bits, y.bits);
    if (type == DType::boolean)
      return {b.map(dice.pick({Fn::bit_and, Fn::bit_or, Fn::bit_xor}), {x.value, y.value}), 1};
    if (dice.one_in(6)) {
      if (is_float(type)) return {b.div(x.value, at_least_one(y.value)), inexact};
      return {b.map(dice.pick({Fn::div, Fn::rem, Fn::bit_xor, Fn::bit_and}), {x.value, y.value}), bits};
    }
    const Fn fn = dice.pick({Fn::add, Fn::add, Fn::sub, Fn::mul, Fn::mul, Fn::min, Fn::max});
    return {b.map(fn, {x.value, y.value}), fn == Fn::mul ? x.bits + y.bits : bits + 1};
  }

  Term select(Term x) {
    const Term y = partner(x, true);
    Value condition = is_exact(x) && is_exact(y)
                          ? b.map(dice.pick({Fn::less, Fn::less_equal, Fn::equal}), {x.value, y.value})
                          : leaf(some_of(x.value->dims()), DType::boolean).value;
    return {b.select(condition, y.value, x.value), std::max(x.bits, y.bits)};
  }

  Term convert(Term x) {
    if (!is_exact(x)) return x;
    const DType type =
        dice.pick({DType::f32, DType::f32, DType::f32, DType::f64, DType::f16, DType::i32, DType::i64,
                   DType::i8, DType::u8, DType::boolean, DType::f8e4m3fn, DType::i4});
    Value result = b.convert(x.value, type);
    return {is_half(type) || is_coded(type) ? b.convert(result, DType::f32) : result, std::max(x.bits, 8)};
  }

  Term add_position(Term x) {
    const std::int64_t along = axis(x);
    const Expr length = x.value->dim(along);
    Value position =
        dice.one_in(3) ? b.size_value(length) : ops::along_axis(b, b.iota(length), along, x.value->rank());
    x = number(x);
    return {b.add(x.value, b.convert(position, x.value->dtype())), std::max(x.bits, 16) + 1};
  }

  Term reshape(Term x) {
    Dims dims = x.value->dims();
    const std::int64_t at = axis(x);
    const std::int64_t factor = dice.pick({1, 2, 2, 3, 4});
    if (at + 1 < std::ssize(dims) && dice.one_in(4)) {
      std::swap(dims[at], dims[at + 1]);
    } else if (at + 1 < std::ssize(dims) && dice.one_in(2)) {
      dims[at] = dims[at] * dims[at + 1];
      dims.erase(dims.begin() + at + 1);
    } else if (const std::optional<Expr> rest = exact_div(dims[at], factor)) {
      dims[at] = *rest;
      dims.insert(dims.begin() + at + dice.between(0, 1), factor);
    }
    return {b.reshape(x.value, dims), x.bits};
  }

  Term transpose(Term x) {
    Ints order = ops::axis_range(0, x.value->rank());
    for (std::int64_t i = 1; i < std::ssize(order); ++i) std::swap(order[i], order[dice.between(0, i)]);
    return {b.transpose(x.value, order), x.bits};
  }

  Term broadcast(Term x) {
    const std::int64_t at = dice.between(0, x.value->rank());
    Dims dims = x.value->dims();
    dims.insert(dims.begin() + at, size());
    return {b.broadcast(b.unsqueeze(x.value, at), dims), x.bits};
  }

  Term slice(Term x) {
    const std::int64_t along = axis(x);
    const Expr length = x.value->dim(along);
    const Expr start = dice.pick<Expr>({0, 0, 1, floor_div(length, 2)});
    const Expr end = dice.pick<Expr>({length, length, -1, start + floor_div(length + 1, 2)});
    Value part = ops::strided_slice(b, x.value, along, start, end, dice.pick({1, 1, 1, 2, 3}));
    return {part->elements() == 0 || dice.one_in(5) ? ops::flip(b, x.value, along) : part, x.bits};
  }

  Term pad(Term x) {
    Dims before(x.value->rank(), 0);
    Dims after = before;
    before[axis(x)] = dice.between(0, 2);
    after[axis(x)] = dice.pick<Expr>({0, 1, 4, size_symbols()[0]});
    return {b.pad(x.value, before, after, b.integer(dice.between(0, 1), x.value->dtype())), x.bits};
  }

  Term concat(Term x) {
    const std::int64_t along = axis(x);
    Dims dims = x.value->dims();
    dims[along] = size();
    const Term y = dice.one_in(2) ? partner(x, false) : leaf(dims, x.value->dtype());
    Values parts{x.value, y.value};
    if (dice.one_in(3)) parts.push_back(unary(x).value);
    if (dice.one_in(2)) std::swap(parts[0], parts[1]);
    return {b.concat(parts, along), parts.size() > 2 ? inexact : std::max(x.bits, y.bits)};
  }

  Term gather(Term x) {
    const std::int64_t along = axis(x);
    Dims dims;
    for (std::int64_t rank = dice.between(x.value->rank() > 1 ? 0 : 1, 2); rank > 0; --rank)
      dims.push_back(size());
    return {b.gather(x.value, indices(dims, x.value->dim(along)), along), x.bits};
  }

  Term scatter(Term x) {
    x = number(x);
    Dims dims = x.value->dims();
    dims[0] = size();
    const Term updates = leaf(dims, x.value->dtype());
    Value rows = indices({dims[0]}, x.value->dim(0));
    return {b.make(Op::scatter, {x.value, rows, updates.value},
                   {{"combine", dice.pick({Fn::add, Fn::max, Fn::min})}}),
            std::max(x.bits, updates.bits) + 7};
  }

  Term reduce(Term x) {
    x = number(x);
    const Fn fn = dice.pick({Fn::add, Fn::add, Fn::max, Fn::min});
    Ints axes{axis(x)};
    if (dice.one_in(3)) axes.push_back(axis(x));
    Value result = b.reduce(fn, x.value, axes);
    if (dice.one_in(2)) {
      result = b.sub(x.value, result);
    } else if (result->rank() > 1 && dice.one_in(2)) {
      result = b.squeeze(result, axes[0]);
    }
    return {result, x.bits + (fn == Fn::add ? 16 : 1)};
  }

  Term scan(Term x) {
    return {b.make(Op::scan, {number(x).value}, {{"fn", dice.pick({Fn::add, Fn::max})}, {"axis", axis(x)}}),
            x.bits + 16};
  }

  Term top_k(Term x) {
    if (!is_exact(x)) return x;
    const std::int64_t along = axis(x);
    const Expr k = min(x.value->dim(along), dice.between(1, 3));
    return {b.make(Op::topk, {number(x).value}, {{"axis", along}, {"k", k}, {"largest", dice.one_in(2)}}),
            16};
  }

  Term compress(Term x) {
    const std::int64_t along = axis(x);
    return {ops::compress(b, x.value, leaf({x.value->dim(along)}, DType::boolean).value, along), x.bits};
  }

  Term loop(Term x) {
    const ops::Step step = [](ops::Builder& inner, Value number, const Values& state,
                              const Values& captured) {
      Value next = inner.add(inner.map(Fn::tanh, {state[0]}), inner.gather(captured[0], number, 0));
      return Values{next, inner.map(Fn::neg, {next})};
    };
    Value rows = real(x);
    Value start = leaf(ops::dim_range(rows->dims(), 1, rows->rank()), DType::f32).value;
    const Values results = ops::repeat(b, rows->dim(0), {start}, {rows}, step);
    return {b.add(results[1], results[0]), inexact};
  }

  Term matmul(Term x) {
    Value a = x.value->rank() > 1 ? real(x) : b.unsqueeze(real(x), 0);
    Dims dims = dice.one_in(3) ? ops::dim_range(a->dims(), 0, a->rank() - 2) : Dims();
    dims.insert(dims.end(), {a->dim(-1), size()});
    if (dice.one_in(5)) return {b.matmul(a, b.swap_axes(real(partner({a, x.bits}, false)), -1, -2)), inexact};
    const Term w = leaf(dims, DType::f32);
    const bool in_half = is_exact(x) && dice.one_in(2);
    if (dice.one_in(4))
      return {product(Op::matmul, {b.swap_axes(batched_like(w.value, a), -1, -2), b.swap_axes(a, -1, -2)}, {},
                      in_half),
              inexact};
    return {product(Op::matmul, {a, w.value}, {}, in_half), x.bits + w.bits + 16};
  }

  Term conv(Term x) {
    Value image = with_rank(real(x), dice.pick({3, 4, 4, 4}));
    const std::optional<std::int64_t> channels = image->dim(1).constant();
    if (channels.value_or(0) == 0) return pool(x);
    const ops::Window window = random_window(image);
    const std::int64_t groups = dice.pick<std::int64_t>({1, 1, 1, *channels, 2 - *channels % 2});
    const std::int64_t filters = dice.pick({1, 2, 3, 8, 16, 64});
    const bool transposed = dice.one_in(4);
    const Dims lead = transposed ? Dims{*channels, filters} : Dims{filters * groups, *channels / groups};
    Value weights = leaf(ops::joined(lead, window.sizes), DType::f32).value;
    const ir::Attributes attributes{{"strides", window.strides},
                                    {"dilations", window.dilations},
                                    {"before", window.before},
                                    {"after", window.after},
                                    {"groups", groups}};
    return {product(transposed ? Op::conv_transpose : Op::conv, {image, weights}, attributes,
                    is_exact(x) && dice.one_in(2)),
            inexact};
  }

  Term pool(Term x) {
    Value image = with_rank(real(x), dice.between(3, 4));
    const ops::Window window = random_window(image);
    if (dice.one_in(2)) return {ops::max_pool(b, image, window), x.bits};
    return {ops::average_pool(b, image, window, dice.one_in(2)), inexact};
  }

  Term softmax(Term x) { return {b.softmax(tame(x), axis(x)), inexact}; }

  /// Patterns that the passes look for, as exporters spell them.
  Term spelled_out(Term x) {
    Value y = tame(x);
    const Ints axes = ops::axis_range(axis(x), y->rank());
    switch (dice.between(0, 3)) {
      case 0: {
        Value gate = ops::map_scalar(
            b, Fn::add, b.map(Fn::erf, {ops::map_scalar(b, Fn::div, y, std::numbers::sqrt2)}), 1);
        return {ops::scaled(b, b.mul(y, gate), 0.5), inexact};
      }
      case 1: {
        Value powers = b.map(Fn::exp, {b.sub(y, b.reduce(Fn::max, y, axes))});
        return {b.div(powers, b.reduce(Fn::add, powers, axes)), inexact};
      }
      case 2: y = b.sub(y, b.mean(y, axes)); [[fallthrough]];
      default:
        return {b.div(y, b.map(Fn::sqrt, {ops::map_scalar(b, Fn::add, b.mean(b.mul(y, y), axes), 0.1)})),
                inexact};
    }
  }

  /// Sibling projections into heads, then attention from its pieces.
  Term self_attention(Term x) {
    Value tokens = with_rank(tame(x), 3);
    const Expr heads = dice.between(1, 3);
    const Expr width = dice.pick({4, 8, 16});
    const auto project = [&] {
      Value y = b.matmul(tokens, leaf({tokens->dim(2), heads * width}, DType::f32).value);
      if (dice.one_in(2)) y = b.add(y, leaf({heads * width}, DType::f32).value);
      return b.swap_axes(b.reshape(ops::scaled(b, y, 0.125), {y->dim(0), y->dim(1), heads, width}), 1, 2);
    };
    const Values parts{project(), project(), project()};
    Value scores = ops::scaled(b, b.matmul(parts[0], b.swap_axes(parts[1], 2, 3)), 0.25);
    if (dice.one_in(2)) scores = b.add(scores, leaf(some_of(scores->dims()), DType::f32).value);
    if (dice.one_in(2)) {
      Value seen = dice.one_in(2) ? leaf(some_of(scores->dims()), DType::boolean).value
                                  : b.map(dice.pick({Fn::less_equal, Fn::less}),
                                          {b.iota(scores->dim(3)), b.unsqueeze(b.iota(scores->dim(2)), 1)});
      scores = b.select(seen, scores, b.scalar(DType::f32, -1000));
    }
    Value mixed = b.swap_axes(b.matmul(b.softmax(scores, 3), parts[2]), 1, 2);
    return {b.reshape(mixed, {tokens->dim(0), tokens->dim(1), heads * width}), inexact};
  }

  Term norm(Term x) {
    ir::Attributes attributes{{"epsilon", 0.1}, {"center", dice.one_in(2)}};
    const std::int64_t rank = x.value->rank();
    const bool grouped = rank > 2 && x.value->dim(1).known_divisor() % 2 == 0 && dice.one_in(2);
    attributes.set({"axes", ops::axis_range(grouped ? 1 : axis(x), rank)});
    if (grouped) attributes.set({"groups", 2});
    return {b.make(Op::norm, {tame(x)}, attributes), inexact};
  }

  Term attention(Term x) {
    Value q = with_rank(tame(x), 4);
    const Expr heads = dice.one_in(3) ? 1 : q->dim(1);
    const Expr keys = dice.one_in(2) ? q->dim(2) : q->dim(2) + size();
    Values operands{q, leaf({q->dim(0), heads, keys, q->dim(3)}, DType::f32).value};
    operands.push_back(leaf({q->dim(0), heads, keys, dice.one_in(3) ? size() : q->dim(3)}, DType::f32).value);
    const Dims scores{q->dim(0), q->dim(1), q->dim(2), keys};
    if (dice.one_in(2)) operands.push_back(b.broadcast(leaf(some_of(scores), DType::f32).value, scores));
    return {b.make(Op::attention, operands,
                   {{"scale", 0.125}, {"causal", dice.one_in(2)}, {"zero_masked", dice.one_in(2)}}),
            inexact};
  }

 private:
  static bool is_exact(Term x) { return x.bits <= exact_bits; }
  std::int64_t axis(Term x) { return dice.between(0, x.value->rank() - 1); }
  Value real(Term x) { return b.convert(x.value, DType::f32); }
  Value tame(Term x) { return ops::clip(b, real(x), -6, 6); }
  Term number(Term x) { return x.value->dtype() == DType::boolean ? Term{real(x), 1} : x; }
  Value at_least_one(Value x) { return ops::map_scalar(b, Fn::add, b.map(Fn::abs, {x}), 1); }

  Value with_rank(Value x, std::int64_t rank) {
    const std::int64_t merged = std::max<std::int64_t>(x->rank() - rank + 1, 0);
    Dims dims = ops::dim_range(x->dims(), merged, x->rank());
    while (std::ssize(dims) < rank) dims.insert(dims.begin(), 1);
    dims[0] = dims[0] * gk::product(ops::dim_range(x->dims(), 0, merged));
    return b.reshape(x, dims);
  }

  Value batched_like(Value matrix, Value like) {
    return b.broadcast(matrix, ops::joined(ops::dim_range(like->dims(), 0, like->rank() - 2),
                                           {matrix->dim(-2), matrix->dim(-1)}));
  }

  Dims some_of(Dims dims) {
    for (Expr& dim : dims) dim = dice.one_in(3) ? 1 : dim;
    return dims;
  }

  /// A term of the type and shape of `x`, or one that broadcasts to it: the other operand if that can be had.
  Term partner(Term x, bool may_broadcast) {
    const Dims& dims = x.value->dims();
    const DType type = x.value->dtype();
    if (type == other.value->dtype() || (is_exact(other) && is_float(type))) {
      if (other.value->elements() == x.value->elements())
        return {b.convert(b.reshape(other.value, dims), type), other.bits};
      const auto stretches = [](Expr from, Expr to) { return from == 1 || from == to; };
      const Dims& from = other.value->dims();
      if (std::equal(from.begin(), from.end(), dims.begin(), dims.end(), stretches)) {
        return {b.broadcast(b.convert(other.value, type), dims), other.bits};
      }
    }
    return leaf(may_broadcast ? some_of(dims) : dims, type);
  }

  /// In range, and some of them negative.
  Value indices(const Dims& dims, Expr size) {
    Value any = leaf(dims, dice.pick({DType::i32, DType::i64})).value;
    return b.map(Fn::rem, {any, b.convert(b.size_value(size), any->dtype())});
  }

  ops::Window random_window(Value image) {
    ops::Window window(ops::spatial_dims(image));
    for (std::int64_t i = 0; i < window.rank(); ++i) {
      const std::int64_t size = dice.pick({1, 2, 3, 3});
      window.sizes[i] = size;
      window.strides[i] = dice.pick({1, 1, 2, 3});
      window.dilations[i] = dice.pick({1, 1, 1, 2});
      window.before[i] = dice.between(0, size - 1);
      window.after[i] = dice.between(0, size - 1);
    }
    return window;
  }

  Value product(Op op, Values operands, ir::Attributes attributes, bool in_half) {
    for (Value& operand : operands) operand = in_half ? b.convert(operand, DType::f16) : operand;
    attributes.set({"type", DType::f32});
    return b.make(op, operands, attributes);
  }

  ops::Builder& b;
  Dice& dice;
  Term other;
};

struct Choice {
  Term (Steps::*step)(Term);
  int weight;
};

constexpr Choice choices[] = {
    {&Steps::unary, 8},       {&Steps::binary, 14},        {&Steps::select, 3},
    {&Steps::convert, 3},     {&Steps::add_position, 2},   {&Steps::reshape, 10},
    {&Steps::transpose, 8},   {&Steps::broadcast, 3},      {&Steps::slice, 6},
    {&Steps::pad, 4},         {&Steps::concat, 6},         {&Steps::gather, 4},
    {&Steps::scatter, 1},     {&Steps::reduce, 8},         {&Steps::scan, 1},
    {&Steps::top_k, 1},       {&Steps::compress, 1},       {&Steps::loop, 1},
    {&Steps::matmul, 7},      {&Steps::conv, 5},           {&Steps::pool, 2},
    {&Steps::softmax, 2},     {&Steps::norm, 3},           {&Steps::attention, 2},
    {&Steps::spelled_out, 3}, {&Steps::self_attention, 3},
};

const Choice& choose(Dice& dice) {
  int total = 0;
  for (const Choice& choice : choices) total += choice.weight;
  std::int64_t left = dice.between(0, total - 1);
  return *std::find_if(std::begin(choices), std::end(choices),
                       [&](const Choice& choice) { return (left -= choice.weight) < 0; });
}

/// Whether what a step added is small, and its inputs have only the symbols that `make_inputs` binds.
bool is_reasonable(const ir::Module& trial, int first_id, const ir::Module& module) {
  for (const Value value : trial.added_since(first_id)) {
    if (value->elements().hint() > max_typical_elements) return false;
    for (const Expr symbol : ir::symbols_of(*value)) {
      if (value->is(Op::param) && module.definer(symbol) != nullptr) return false;
    }
  }
  return true;
}

}  // namespace

Dims size_symbols() { return {Expr::symbol("n", {}, 8), Expr::symbol("m", {}, 8)}; }

Tensor random_tensor(Dice& dice, DType type, const Ints& shape, bool is_whole) {
  Tensor tensor(type, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (is_whole) {
      tensor.set_int(i,
                     type == DType::boolean ? dice.between(0, 1) : dice.between(is_signed(type) ? -3 : 0, 3));
    } else {
      tensor.set(i, static_cast<double>(dice.between(-100'000, 100'000)) / 100'000);
    }
  }
  return tensor;
}

Term random_input(ops::Builder& builder, Dice& dice) {
  Steps steps(builder, dice);
  Dims dims;
  for (std::int64_t rank = dice.between(1, 4); rank > 0; --rank) {
    const Expr size = steps.size();
    dims.push_back((product(dims) * size).hint() > max_typical_elements / 8 ? 2 : size);
  }
  // With these, every symbol is a whole dimension of some input.
  builder.param("sizes", {DType::f32, size_symbols()});
  return steps.leaf(dims, dice.one_in(6) ? DType::i32 : DType::f32);
}

Term random_step(ops::Builder& builder, Dice& dice, Term x, Term other) {
  const auto step = choose(dice).step;
  // Parameters cannot be taken back, so the step is tried on stand-ins first.
  ir::Module trial;
  ops::Builder trial_builder(trial);
  const auto stand_in = [&](Term term) {
    return Term{trial_builder.param("operand", term.value->type), term.bits};
  };
  const Term trial_x = stand_in(x);
  Dice trial_dice = dice;
  Steps trial_steps(trial_builder, trial_dice, stand_in(other));
  const int first_id = trial.id_limit();
  try {
    const Value result = (trial_steps.*step)(trial_x).value;
    if (result->rank() == 0 || result->rank() > max_rank || !is_reasonable(trial, first_id, builder.module()))
      return x;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_model) throw;
    return x;
  }
  Term result = (Steps(builder, dice, other).*step)(x);
  result.bits = std::min(result.bits, inexact);
  return result;
}

}  // namespace gk::random_graphs
