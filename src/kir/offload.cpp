#include "kir/offload.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"

namespace gk::kir {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using ops::Builder;

Expr defined_count(Value value) { return value->attributes.dims("defines")[0]; }

/// The positions of the true elements of a vector. The symbol `count` becomes their number.
Value marked_positions(Builder& b, Value marks, Expr count) {
  const Expr size = marks->dim(0);
  const Value running = b.make(Op::scan, {b.convert(marks, DType::i64)}, {{"fn", Fn::add}, {"axis", 0}});
  const Value before = b.pad(running, {1}, {0});
  b.make(Op::read_size, {b.reshape(b.slice(before, 0, size, 1), {})}, {{"defines", Dims{count}}});
  // The marks are read back from the totals, so that they cannot disagree with the count. The unmarked all
  // go to one spare place.
  const Value place = b.slice(before, 0, 0, size);
  const Value places =
      b.select(b.map(Fn::less, {place, b.slice(before, 0, 1, size)}), place, b.size_value(count));
  return b.slice(b.make(Op::scatter, {b.full({count + 1}, DType::i64, 0), places, b.iota(size)}), 0, 0,
                 count);
}

Value nonzero(Builder& b, Value value) {
  Value x = value->inputs[0];
  if (is_coded(x->dtype())) x = b.convert(x, DType::f32);
  return marked_positions(b, ops::logical_not(b, b.map(Fn::equal, {x, b.scalar(x->dtype(), 0)})),
                          defined_count(value));
}

Value nms(Builder& b, Value value) {
  const ir::Values& inputs = value->inputs;
  const Dims& dims = inputs[1]->dims();
  const Expr rows = dims[0] * dims[1];
  const auto scalar = [&](Value x, DType type) { return b.convert(b.reshape(x, {}), type); };
  const DType type =
      inputs[1]->dtype() == DType::f64 || inputs[4]->dtype() == DType::f64 ? DType::f64 : DType::f32;

  // Boxes that score too little, or NaN, go last.
  const Value scores = b.convert(inputs[1], type);
  const Value lowest = b.scalar(type, -std::numeric_limits<double>::infinity());
  const Value keys = b.select(b.map(Fn::less, {scalar(inputs[4], type), scores}), scores, lowest);
  const Value order = b.make(Op::topk, {keys}, {{"axis", 2}, {"k", dims[2]}, {"largest", true}});
  const Value counts = b.reduce(Fn::add, b.convert(b.map(Fn::less, {lowest, keys}), DType::i64), {2});
  const Value boxes = ops::gather_nd(b, b.convert(inputs[0], DType::f32), b.unsqueeze(order, 3), 1);
  const Value marks = b.make(Op::nms, {b.reshape(boxes, {rows, dims[2], 4}), b.reshape(counts, {rows}),
                                       b.reshape(b.convert(inputs[2], DType::i64), {1}),
                                       b.reshape(b.convert(inputs[3], DType::f64), {1})});

  const Value kept = marked_positions(b, ops::ravel(b, marks), defined_count(value));
  const Value row = b.div(kept, b.size_value(dims[2]));
  const Value classes = b.size_value(dims[1]);
  return ops::stack(
      b, {b.div(row, classes), b.map(Fn::rem, {row, classes}), b.gather(ops::ravel(b, order), kept, 0)}, 1);
}

/// In [0, 1), with all the bits of fp32 or fp64: the SplitMix64 sequence, from a random start.
Value uniform(Builder& b, Value key, Expr size, DType type) {
  const auto word = [&](std::uint64_t bits) {
    return b.bitcast(b.integer(std::bit_cast<std::int64_t>(bits)), DType::u64);
  };
  const auto fold = [&](Value x, int shift) {
    return b.map(Fn::bit_xor, {x, b.map(Fn::shift_right, {x, word(shift)})});
  };
  Value z = b.add(key, b.mul(b.convert(b.iota(size), DType::u64), word(0x9e3779b97f4a7c15)));
  z = b.mul(fold(z, 30), word(0xbf58476d1ce4e5b9));
  z = fold(b.mul(fold(z, 27), word(0x94d049bb133111eb)), 31);
  const int bits =
      type == DType::f64 ? std::numeric_limits<double>::digits : std::numeric_limits<float>::digits;
  return ops::scaled(b, b.convert(b.map(Fn::shift_right, {z, word(64 - bits)}), type), std::ldexp(1, -bits));
}

Value random(Builder& b, Value value) {
  const DType type = value->dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Value keys = b.bitcast(
      b.make(Op::random, {}, {{"dims", Dims{2}}, {"type", DType::f64}, {"normal", false}}), DType::u64);
  const auto draw = [&](int key) { return uniform(b, b.slice(keys, 0, key, 1), value->elements(), type); };
  Value result = draw(0);
  if (value->attributes.flag("normal")) {
    const Value logarithm = b.map(Fn::log, {b.sub(b.scalar(type, 1), result)});
    result = b.mul(b.map(Fn::sqrt, {ops::scaled(b, logarithm, -2)}),
                   b.map(Fn::cos, {ops::scaled(b, draw(1), 2 * std::numbers::pi)}));
  } else if (type != value->dtype()) {
    // Rounding may reach the excluded end.
    result = b.convert(b.convert(result, value->dtype()), type);
    result = b.select(b.map(Fn::less, {result, b.scalar(type, 1)}), result, b.scalar(type, 0));
  }
  return b.reshape(b.convert(result, value->dtype()), value->dims());
}

using Rule = Value (*)(Builder&, Value);

Rule rule_for(Value value) {
  if (value->is(Op::nonzero)) return nonzero;
  if (value->is(Op::nms) && value->attributes.has("defines")) return nms;
  // A seed promises the same numbers on every target.
  return value->is(Op::random) && !value->attributes.has("seed") ? random : nullptr;
}

}  // namespace

std::optional<ir::Module> offload(const ir::Module& module) {
  if (std::ranges::none_of(module.sorted(), rule_for)) return std::nullopt;
  ir::Module copy = module.clone();
  for (const Value value : copy.sorted()) {
    const Rule rule = rule_for(value);
    if (rule == nullptr) continue;
    Builder builder(copy, value->origin);
    copy.replace(value, rule(builder, value));
  }
  copy.remove_dead_code();
  return copy;
}

}  // namespace gk::kir
