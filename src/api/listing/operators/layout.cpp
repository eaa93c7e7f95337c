// Operators that rearrange, cut, extend or make tensors.
#include <algorithm>

#include "api/listing/call.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/packing.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::api {
namespace {

Value identity(Call& c) { return c[0]; }

Value reshape(Call& c) {
  if (c.count() == 2) return c.b.reshape(c[0], c[1]->dims());
  Dims dims = c.sizes("dims");
  for (std::int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 0) dims[axis] = c[0]->dim(axis);
  }
  return ops::reshape_inferred(c.b, c[0], dims);
}

Value squeeze(Call& c) {
  Dims dims = c[0]->dims();
  std::erase(dims, Expr(1));
  const Value result = c.has("axes") ? ops::squeeze(c.b, c[0], c.ints("axes")) : c.b.reshape(c[0], dims);
  return result->rank() == 0 ? c.b.reshape(result, {1}) : result;
}

/// A new axis with a step takes that factor from the axis after it.
Value unsqueeze(Call& c) {
  const Ints steps = c.ints("steps");
  const Ints axes = ops::normalize_axes(c.ints("axes"), c[0]->rank() + std::ssize(c.ints("axes")));
  expect(steps.size() <= axes.size(), "it has more steps than axes");
  Dims dims = ops::unsqueeze(c.b, c[0], axes)->dims();
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (steps[i] == 1) continue;
    std::int64_t next = axes[i];
    while (std::ranges::count(axes, next) > 0) ++next;
    expect(steps[i] > 0 && next < std::ssize(dims), "a step must be positive, and have an axis to divide");
    dims[axes[i]] = steps[i];
    dims[next] = floor_div(dims[next], steps[i]);
  }
  return c.b.reshape(c[0], dims);
}

Dims declared_dims(Call& c) { return c.sizes(c.has("out_dyn_dims") ? "out_dyn_dims" : "out_lens"); }

Value broadcast(Call& c) {
  const Dims dims = c.count() == 2 ? c[1]->dims() : declared_dims(c);
  const std::int64_t axis = c.integer("axis");
  expect(axis >= 0 && axis + c[0]->rank() <= std::ssize(dims), "the operand does not fit {} from axis {}",
         dims, axis);
  const Dims placed = ops::joined(c[0]->dims(), Dims(dims.size() - axis - c[0]->rank(), 1));
  return c.b.broadcast(c.b.reshape(c[0], placed), dims);
}

Value multibroadcast(Call& c) {
  if (c.count() == 1 || c.has("out_dyn_dims")) return c.b.broadcast(c[0], declared_dims(c));
  Dims dims;
  for (const Value operand : c.all()) dims = c.b.broadcast_dims(dims, operand->dims());
  return c.b.broadcast(c[0], dims);
}

Value broadcast_for_dot(Call& c) {
  expect(c[0]->rank() >= 2 && c[1]->rank() >= 2, "both operands need two axes or more");
  const auto batch = [](Value x) { return ops::dim_range(x->dims(), 0, x->rank() - 2); };
  return c.b.broadcast(
      c[0], ops::joined(c.b.broadcast_dims(batch(c[0]), batch(c[1])), {c[0]->dim(-2), c[0]->dim(-1)}));
}

/// Operands stand in for the attributes that are left out, in the order starts, ends, axes.
Value slice(Call& c) {
  std::size_t next = 1;
  const auto list = [&](const char* name) {
    return c.has(name) ? c.b.size_values(c.sizes(name)) : c.b.convert(c[next++], DType::i64);
  };
  const Value starts = list("starts");
  const Value ends = list("ends");
  const std::optional<Tensor> known_axes = ops::known_tensor(list("axes"));
  if (!known_axes) fail(ErrorKind::unsupported, "the axes must be a literal");
  const Ints axes = ops::normalize_axes(known_axes->to_ints(), c[0]->rank());
  expect(next == c.count() && starts->dims() == Dims{std::ssize(axes)} && ends->dims() == starts->dims(),
         "it needs as many starts and ends as axes, each as an attribute or an operand");
  const std::optional<Dims> first = ops::known_sizes(starts);
  const std::optional<Dims> last = ops::known_sizes(ends);
  Value x = c[0];
  for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
    x = first && last ? ops::strided_slice(c.b, x, axes[i], first->at(i), last->at(i))
                      : ops::strided_slice(c.b, x, axes[i], ops::select_index(c.b, starts, 0, i),
                                           ops::select_index(c.b, ends, 0, i), c.b.integer(1));
  }
  return x;
}

Value step(Call& c) {
  const Ints axes = ops::normalize_axes(c.ints("axes"), c[0]->rank());
  const Ints steps = c.ints("steps");
  expect(axes.size() == steps.size(), "it needs a step for each axis");
  Value x = c[0];
  for (std::size_t i = 0; i < axes.size(); ++i) {
    expect(steps[i] > 0, "steps must be positive");
    x = c.b.slice(x, axes[i], 0, ceil_div(x->dim(axes[i]), steps[i]), steps[i]);
  }
  return x;
}

Value reverse(Call& c) {
  Value x = c[0];
  for (const std::int64_t axis : ops::normalize_axes(c.ints("axes"), x->rank())) x = ops::flip(c.b, x, axis);
  return x;
}

Value pad(Call& c) {
  const Dims pads = c.sizes("pads");
  const std::int64_t rank = c[0]->rank();
  expect(std::ssize(pads) == 2 * rank, "it needs {} pads, but has {}", 2 * rank, pads.size());
  const auto mode = static_cast<ops::PadMode>(c.choice("mode", {"constant_pad", "reflect_pad", "edge_pad"}));
  return ops::pad(c.b, c[0], ops::dim_range(pads, 0, rank), ops::dim_range(pads, rank, 2 * rank), mode,
                  c.b.scalar(c[0]->dtype(), c.real("value")));
}

Value fixed_pad(Call& c) {
  Dims after;
  for (const Expr size : c[0]->dims()) {
    expect(size.range().high < Range().high, "the size {} has no maximum", size);
    after.push_back(size.range().high - size);
  }
  return c.b.pad(c[0], Dims(after.size(), 0), after);
}

Value concat(Call& c) {
  for (const Value operand : c.all())
    expect(operand->dtype() == c[0]->dtype(), "the operands must have one type: use convert first");
  return c.b.concat(c.all(), c.axis());
}

Value dimensions_of(Call& c) {
  const std::int64_t start = c.integer("start");
  const std::int64_t end = c.integer("end");
  expect(start >= 0 && start < end && end <= c[0]->rank(), "there are no axes from {} to {}", start, end);
  return c.b.size_values(ops::dim_range(c[0]->dims(), start, end));
}

Value allocate(Call& c) {
  ir::Type type =
      c.has("shape") && c.count() == 0
          ? c.shape(c.setting("shape"))
          : ir::Type{c.has("shape") ? c.setting("shape").at("type").as_type() : c.type("buf_type"),
                     ops::read_sizes(c.b, c[0])};
  return c.b.make(Op::buffer, {}, {{"dims", type.dims}, {"type", type.dtype}});
}

Value random_seed(Call& c) {
  constexpr double kSeeds = 1 << 24;
  const Value draw = c.b.make(Op::random, {}, {{"dims", Dims{1}}, {"type", DType::f32}, {"normal", false}});
  return c.b.convert(ops::scaled(c.b, draw, kSeeds), c.type("dtype"));
}

/// Only a literal seed repeats its numbers.
Value random_uniform(Call& c) {
  const DType type = c[1]->dtype();
  ir::Attributes attributes{
      {"dims", c[1]->dims()}, {"type", type == DType::f64 ? type : DType::f32}, {"normal", false}};
  if (const std::optional<Tensor> seed = ops::known_tensor(c.scalar(0)))
    attributes.set({"seed", seed->get_int(0)});
  const Value draw = c.b.make(Op::random, {}, attributes);
  return c.b.convert(is_float(type) ? draw : ops::scaled(c.b, draw, max_value(type)), type);
}

/// Pairs of 4-bit codes along the axis, the first in the low half of a byte.
Value pack_halves(Call& c, Value codes) {
  const std::int64_t axis = c.axis();
  c.b.require_equal(mod(codes->dim(axis), 2), 0, "the elements left over by pairs");
  const Expr pairs = floor_div(codes->dim(axis), 2);
  const Value low_bits = c.b.map(Fn::bit_and, {c.b.convert(codes, DType::i32), c.b.integer(15, DType::i32)});
  const Value high = c.b.mul(c.b.slice(low_bits, axis, 1, pairs, 2), c.b.integer(16, DType::i32));
  return c.b.convert(c.b.add(c.b.slice(low_bits, axis, 0, pairs, 2), high), DType::u8);
}

Value unpack_halves(Call& c) {
  const std::int64_t axis = c.axis();
  Dims dims = c[0]->dims();
  dims[axis] = 2 * dims[axis];
  const Value fields = ops::bit_fields(c.b, c.b.bitcast(c[0], DType::u8), 4);
  return c.b.reshape(ops::move_axis(c.b, fields, c[0]->rank(), axis + 1), dims);
}

bool has_signed_bytes(Call& c) {
  expect(c[0]->dtype() == DType::i8 || c[0]->dtype() == DType::u8, "it needs int8 or uint8");
  return c[0]->dtype() == DType::i8;
}

Value pack_int4(Call& c) {
  const double lowest = has_signed_bytes(c) ? -8 : 0;
  return c.b.bitcast(pack_halves(c, ops::clip(c.b, c[0], lowest, lowest + 15)), c[0]->dtype());
}

Value unpack_int4(Call& c) {
  const Value sign = c.b.integer(has_signed_bytes(c) ? 8 : 0, DType::i32);
  return c.b.convert(c.b.sub(c.b.map(Fn::bit_xor, {unpack_halves(c), sign}), sign), c[0]->dtype());
}

Value pack_fp4(Call& c) { return pack_halves(c, c.b.bitcast(c.b.convert(c[0], DType::f4e2m1), DType::u8)); }

Value unpack_fp4(Call& c) {
  const Value codes = c.b.bitcast(c.b.convert(unpack_halves(c), DType::u8), DType::f4e2m1);
  return c.b.convert(c.b.convert(codes, DType::f32), DType::f8e4m3fn);
}

}  // namespace

std::vector<Definition> layout_operators() {
  constexpr const char* kLastAxis = "{axis: -1}";
  return {
      {"allocate", 0, 1, allocate, "{shape: null, buf_type: null}"},
      {"broadcast", 1, 2, broadcast, "{axis: 0, out_lens: [], out_dyn_dims: []}"},
      {"broadcast_for_dot", 2, 2, broadcast_for_dot},
      {"broadcast_with_dims", 2, 2,
       [](Call& c) { return ops::expand(c.b, c[0], ops::read_sizes(c.b, c[1])); }},
      {"concat", 1, kAnyCount, concat, "{axis: 0}"},
      {"contiguous", 1, 1, identity},
      {"dimensions_of", 1, 1, dimensions_of, "{start: 0, end: 0}"},
      {"dynamic_range", 3, 3, [](Call& c) { return ops::arange(c.b, c.scalar(0), c.scalar(1), c.scalar(2)); },
       "{max_output: 2147483647}"},
      {"fill", 2, 2, [](Call& c) { return c.b.broadcast(c.scalar(0), c[1]->dims()); }},
      {"fixed_pad", 1, 1, fixed_pad},
      {"flatten", 1, 1, [](Call& c) { return ops::flatten(c.b, c[0], c.integer("axis")); }, "{axis: 1}"},
      {"identity", 1, kAnyCount, identity},
      {"layout", 1, 1, identity, "{permutation: []}"},
      {"multibroadcast", 1, kAnyCount, multibroadcast, "{out_lens: [], out_dyn_dims: []}"},
      {"pack_fp4", 1, 1, pack_fp4, kLastAxis},
      {"pack_int4", 1, 1, pack_int4, kLastAxis},
      {"pad", 1, 1, pad, "{mode: 0, pads: [], value: 0.0}"},
      {"random_seed", 0, 0, random_seed, "{dtype: 13}"},
      {"random_uniform", 2, 2, random_uniform},
      {"reshape", 1, 2, reshape, "{dims: []}"},
      {"reshape_lazy", 1, 1, reshape, "{dims: []}"},
      {"reverse", 1, 1, reverse, "{axes: []}"},
      {"scalar", 1, 1, [](Call& c) { return c.b.broadcast(c.scalar(0), c.sizes("scalar_bcst_dims")); },
       "{scalar_bcst_dims: []}"},
      {"slice", 1, 4, slice, "{axes: [], starts: [], ends: []}"},
      {"squeeze", 1, 1, squeeze, "{axes: []}"},
      {"step", 1, 1, step, "{axes: [], steps: []}"},
      {"transpose", 1, 1, [](Call& c) { return c.b.transpose(c[0], c.ints("permutation")); },
       "{permutation: []}"},
      {"undefined", 0, 0, [](Call&) { return Results(); }},
      {"unpack_fp4", 1, 1, unpack_fp4, kLastAxis},
      {"unpack_int4", 1, 1, unpack_int4, kLastAxis},
      {"unsqueeze", 1, 1, unsqueeze, "{axes: [], steps: []}"},
  };
}

}  // namespace gk::api
