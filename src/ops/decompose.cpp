#include "ops/decompose.h"

#include <limits>

#include "ops/coded_convert.h"
#include "ops/narrow.h"

namespace gk::ops {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The type that an instruction's arithmetic is done in.
DType working_type(Value value) {
  for (const Value input : value->inputs) {
    if (input->dtype() == DType::f64) return DType::f64;
  }
  return compute_type(value->dtype());
}

Value widened(Builder& builder, Value value, std::size_t operand) {
  return builder.convert(value->inputs[operand], working_type(value));
}

Value softmax(Builder& builder, Value value) {
  const Ints axes{value->attributes.integer("axis")};
  const Value x = widened(builder, value, 0);
  const Value powers = builder.map(Fn::exp, {builder.sub(x, builder.reduce(Fn::max, x, axes))});
  return builder.div(powers, builder.reduce(Fn::add, powers, axes));
}

Value norm(Builder& builder, Value value) {
  const ir::Attributes& attributes = value->attributes;
  Value x = widened(builder, value, 0);
  Ints axes = attributes.ints("axes");
  if (attributes.has("groups")) {
    const std::int64_t groups = attributes.integer("groups");
    Dims dims = x->dims();
    dims[1] = floor_div(dims[1], groups);
    dims.insert(dims.begin() + 1, groups);
    x = builder.reshape(x, dims);
    axes = axis_range(2, x->rank());
  }
  if (attributes.flag("center")) x = builder.sub(x, builder.mean(x, axes));
  const Value variance = builder.mean(builder.mul(x, x), axes);
  const Value padded = builder.add(variance, builder.scalar_like(x, attributes.real("epsilon")));
  return builder.reshape(builder.mul(x, builder.map(Fn::rsqrt, {padded})), value->dims());
}

/// a[b, h, m, k] times b[b, g, k, n], where the heads of a group become more rows of one product.
Value grouped_product(Builder& builder, Value a, Value b, DType type) {
  const Expr heads_per_group = a->dim(1) == b->dim(1) ? 1 : floor_div(a->dim(1), b->dim(1));
  const Value rows = builder.reshape(a, {a->dim(0), b->dim(1), heads_per_group * a->dim(2), a->dim(3)});
  const Value product = builder.make(Op::matmul, {rows, b}, {{"type", type}});
  return builder.reshape(product, {a->dim(0), a->dim(1), a->dim(2), b->dim(3)});
}

Value attention(Builder& builder, Value value) {
  const Values& inputs = value->inputs;
  const DType type = working_type(value);
  const Value masked = builder.scalar(type, -infinity);
  Value scores = grouped_product(builder, inputs[0], builder.swap_axes(inputs[1], 2, 3), type);
  scores = builder.mul(scores, builder.scalar(type, value->attributes.real("scale")));
  const ir::Attributes& attributes = value->attributes;
  if (attributes.has("softcap")) {
    const Value cap = builder.scalar(type, attributes.real("softcap"));
    scores = builder.mul(builder.map(Fn::tanh, {builder.div(scores, cap)}), cap);
  }
  if (inputs.size() > 3) {
    Value bias = widened(builder, value, 3);
    if (attributes.has("bias_period")) {
      Dims repeated = bias->dims();
      repeated.insert(repeated.begin(), floor_div(scores->dim(0), bias->dim(0)));
      bias = builder.reshape(builder.broadcast(bias, repeated), scores->dims());
    }
    scores = builder.add(scores, bias);
  }
  if (inputs.size() > 4) scores = builder.add(scores, widened(builder, value, 4));
  const Expr queries = scores->dim(2);
  const Expr keys = scores->dim(3);
  const auto diagonal = [&](std::int64_t offset) {
    return builder.unsqueeze(builder.add(builder.iota(queries), builder.size_value(keys - queries + offset)),
                             1);
  };
  const auto keep_ordered = [&](Value low, Value high) {
    scores = builder.select(builder.map(Fn::less_equal, {low, high}), scores, masked);
  };
  if (attributes.flag("causal")) keep_ordered(builder.iota(keys), diagonal(0));
  if (attributes.has("ahead")) keep_ordered(builder.iota(keys), diagonal(attributes.integer("ahead")));
  if (attributes.has("behind")) keep_ordered(diagonal(-attributes.integer("behind")), builder.iota(keys));
  Value weights = builder.softmax(scores, 3);
  if (value->attributes.flag("zero_masked")) {
    const Value all_masked = builder.map(Fn::equal, {builder.reduce(Fn::max, scores, {3}), masked});
    weights = builder.select(all_masked, builder.scalar(type, 0), weights);
  }
  return grouped_product(builder, weights, inputs[2], type);
}

Value matmul(Builder& builder, Value value) {
  const Value rows = builder.unsqueeze(widened(builder, value, 0), -2);
  const Value columns = builder.unsqueeze(builder.swap_axes(widened(builder, value, 1), -1, -2), -3);
  return builder.reshape(builder.reduce(Fn::add, builder.mul(rows, columns), {-1}), value->dims());
}

Dims joined(Dims front, std::span<const Expr> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Dims space_of(Value value) { return {value->dims().begin() + 2, value->dims().end()}; }

Value conv(Builder& builder, Value value) {
  const ir::Attributes& attributes = value->attributes;
  const Value w = widened(builder, value, 1);
  const Dims window = space_of(w);
  const Dims counts = space_of(value);
  const Value padded = builder.pad(widened(builder, value, 0), joined({0, 0}, attributes.dims("before")),
                                   joined({0, 0}, attributes.dims("after")));
  const Value windows = builder.make(Op::window, {padded},
                                     {{"sizes", window},
                                      {"strides", attributes.ints("strides")},
                                      {"dilations", attributes.ints("dilations")},
                                      {"counts", counts}});

  // Both become [batch, group, filter, channel, counts..., window...].
  const std::int64_t groups = attributes.integer("groups");
  const Dims x_dims = joined(joined({value->dim(0), groups, 1, w->dim(1)}, counts), window);
  const Dims w_dims =
      joined(joined({1, groups, floor_div(w->dim(0), groups), w->dim(1)}, Dims(counts.size(), 1)), window);
  const Value products = builder.mul(builder.reshape(windows, x_dims), builder.reshape(w, w_dims));
  Ints axes = axis_range(4 + std::ssize(counts), products->rank());
  axes.insert(axes.begin(), 3);
  return builder.reshape(builder.reduce(Fn::add, products, axes), value->dims());
}

/// Adds zeros at the end of an axis.
Value extend(Builder& builder, Value x, std::int64_t axis, Expr size) {
  Dims after(x->rank(), 0);
  after[axis] = size - x->dim(axis);
  return builder.pad(x, Dims(x->rank(), 0), after);
}

/// Puts `dilation - 1` zeros between the elements along an axis.
Value dilate(Builder& builder, Value x, std::int64_t axis, std::int64_t dilation) {
  Dims dims = x->dims();
  dims[axis] = dims[axis] * dilation;
  const Value spread = extend(builder, builder.unsqueeze(x, axis + 1), axis + 1, dilation);
  return builder.slice(builder.reshape(spread, dims), axis, 0, dims[axis] - dilation + 1);
}

/// The filters of a transposed convolution as those of an ordinary one, with a filter for each phase (output
/// position modulo the stride), which holds the taps that reach that phase. Strided axes must be undilated.
Value phase_filters(Builder& builder, Value w, const Ints& strides, std::int64_t groups) {
  const std::int64_t rank = std::ssize(strides);
  const Expr channels = floor_div(w->dim(0), groups);
  Dims split{groups, channels, w->dim(1)};
  Dims merged{w->dim(1) * groups * element_count(strides), channels};
  for (std::int64_t i = 0; i < rank; ++i) {
    const Expr taps = ceil_div(w->dim(2 + i), strides[i]);
    w = extend(builder, w, 2 + i, taps * strides[i]);
    split.insert(split.end(), {taps, strides[i]});
    merged.push_back(taps);
  }
  w = builder.reshape(w, split);
  Ints order{0, 2};  // Group, filter, phases..., channel, taps...
  for (std::int64_t i = 0; i < rank; ++i) order.push_back(4 + 2 * i);
  order.push_back(1);
  for (std::int64_t axis = 3; axis < w->rank(); axis += 2) {
    w = builder.slice(w, axis, w->dim(axis) - 1, w->dim(axis), -1);
    order.push_back(axis);
  }
  return builder.reshape(builder.transpose(w, order), merged);
}

/// [n, channels * phases, space...] to [n, channels, space * strides...].
Value interleave_phases(Builder& builder, Value x, Expr channels, const Ints& strides) {
  const std::int64_t rank = std::ssize(strides);
  Dims merged{x->dim(0), channels};
  const Dims split = joined(joined(merged, to_dims(strides)), space_of(x));
  Ints order{0, 1};
  for (std::int64_t i = 0; i < rank; ++i) {
    order.insert(order.end(), {2 + rank + i, 2 + i});
    merged.push_back(x->dim(2 + i) * strides[i]);
  }
  return builder.reshape(builder.transpose(builder.reshape(x, split), order), merged);
}

/// One convolution of stride 1 computes all phases, so no zeros are put between the inputs.
Value conv_transpose(Builder& builder, Value value) {
  const ir::Attributes& attributes = value->attributes;
  const Ints& strides = attributes.ints("strides");
  const std::int64_t rank = std::ssize(strides);
  const std::int64_t groups = attributes.integer("groups");
  const Value x = value->inputs[0];
  Value w = value->inputs[1];
  Ints dilations = attributes.ints("dilations");
  for (std::int64_t i = 0; i < rank; ++i) {
    if (strides[i] > 1 && dilations[i] > 1) w = dilate(builder, w, 2 + i, std::exchange(dilations[i], 1));
  }
  w = phase_filters(builder, w, strides, groups);

  // The convolution is padded just enough to cover the cropped result.
  Dims before;
  Dims after;
  Dims starts;
  for (std::int64_t i = 0; i < rank; ++i) {
    const Expr reach = (w->dim(2 + i) - 1) * dilations[i];
    const Expr crop = attributes.dims("before")[i];
    before.push_back(max(reach - floor_div(crop, strides[i]), 0));
    starts.push_back(crop - (reach - before[i]) * strides[i]);
    const Expr needed = max(ceil_div(starts[i] + value->dim(2 + i), strides[i]), 1);
    after.push_back(max(needed + reach - x->dim(2 + i) - before[i], 0));
  }
  ir::Attributes settings{{"strides", Ints(rank, 1)},
                          {"dilations", dilations},
                          {"before", before},
                          {"after", after},
                          {"groups", groups}};
  if (is_float(value->dtype())) settings.set({"type", value->dtype()});
  Value result = interleave_phases(builder, builder.make(Op::conv, {x, w}, settings), value->dim(1), strides);
  for (std::int64_t i = 0; i < rank; ++i) result = builder.slice(result, 2 + i, starts[i], value->dim(2 + i));
  return result;
}

/// In the working type or the result's.
Value expand(Builder& builder, Value value) {
  if (is_narrow_product(*value)) return widen_product(builder, value, DType::f32);
  switch (value->op) {
    case Op::softmax: return softmax(builder, value);
    case Op::norm: return norm(builder, value);
    case Op::attention: return attention(builder, value);
    case Op::conv_transpose: return conv_transpose(builder, value);
    case Op::matmul: return matmul(builder, value);
    case Op::conv: return conv(builder, value);
    case Op::convert:
      if (!is_coded(value->dtype()) && !is_coded(value->inputs[0]->dtype())) return nullptr;
      return convert_coded(builder, value->inputs[0], value->dtype());
    default: return nullptr;
  }
}

}  // namespace

Value decompose(Builder& builder, Value value) {
  const Value result = expand(builder, value);
  if (result == nullptr) return nullptr;
  // Sizes that are only required to be equal may have come out under the other's name.
  return builder.convert(builder.reshape(result, value->dims()), value->dtype());
}

}  // namespace gk::ops
