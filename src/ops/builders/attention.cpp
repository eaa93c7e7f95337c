#include "ops/builders/attention.h"

#include <cmath>
#include <limits>

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::ops {
namespace {

void expect_rank(Value x, std::int64_t rank, const char* layout) {
  if (x->rank() != rank) {
    fail(ErrorKind::invalid_model, "expected a tensor laid out as {}, but found shape {}", layout, x->dims());
  }
}

void expect_heads(Value x) { expect_rank(x, 4, "[batch, heads, length, width]"); }

/// The scale as a constant. One that depends on a symbolic width is applied to `q` instead.
double constant_scale(Builder& b, Value& q, const AttentionOptions& options) {
  if (options.scale) return *options.scale;
  if (const auto width = q->dim(3).constant()) return 1 / std::sqrt(static_cast<double>(*width));
  q = b.mul(q, b.map(Fn::rsqrt, {b.convert(b.size_value(q->dim(3)), compute_type(q->dtype()))}));
  return 1;
}

Value softmax_with_sink(Builder& b, Value scores, Value sink) {
  if (sink == nullptr) return b.softmax(scores, 3);
  Value column = b.broadcast(along_axis(b, sink, 1, 4), joined(dim_range(scores->dims(), 0, 3), {1}));
  return b.slice(b.softmax(b.concat({scores, column}, 3), 3), 3, 0, scores->dim(3));
}

}  // namespace

Value split_heads(Builder& b, Value x, std::int64_t heads) {
  expect_rank(x, 3, "[batch, length, heads * width]");
  if (heads < 1) fail(ErrorKind::invalid_model, "the number of heads must be positive, but is {}", heads);
  return b.swap_axes(b.reshape(x, {x->dim(0), x->dim(1), heads, floor_div(x->dim(2), heads)}), 1, 2);
}

Value merge_heads(Builder& b, Value x) {
  expect_heads(x);
  return b.reshape(b.swap_axes(x, 1, 2), {x->dim(0), x->dim(2), x->dim(1) * x->dim(3)});
}

Value repeat_heads(Builder& b, Value x, Expr heads) {
  expect_heads(x);
  if (heads == x->dim(1)) return x;
  b.require_equal(mod(heads, x->dim(1)), 0, "the heads left over by the shared heads and 0");
  return repeat_elements(b, x, {1, floor_div(heads, x->dim(1)), 1, 1});
}

void AttentionOptions::add_bias(Builder& b, Value more) { bias = bias != nullptr ? b.add(bias, more) : more; }

void AttentionOptions::add_mask(Builder& b, Value allowed, double penalty) {
  add_bias(b, b.select(allowed, b.scalar(DType::f32, 0), b.scalar(DType::f32, penalty)));
}

void AttentionOptions::add_mask(Builder& b, Value allowed) {
  add_mask(b, allowed, -std::numeric_limits<double>::infinity());
}

Value attention(Builder& b, Value q, Value k, Value v, const AttentionOptions& options) {
  if (options.sink != nullptr) {
    Value probabilities = attention_scores(b, q, k, options).probabilities;
    return b.convert(b.matmul(probabilities, repeat_heads(b, v, q->dim(1))), q->dtype());
  }
  expect_heads(q);
  expect_heads(k);
  const double scale = constant_scale(b, q, options);
  Values operands{q, k, v};
  if (options.bias != nullptr)
    operands.push_back(b.broadcast(options.bias, {q->dim(0), q->dim(1), q->dim(2), k->dim(2)}));
  ir::Attributes attributes{
      {"scale", scale}, {"causal", options.causal}, {"zero_masked", options.zero_masked}};
  if (options.softcap > 0) attributes.set({"softcap", options.softcap});
  return b.make(Op::attention, operands, attributes);
}

AttentionScores attention_scores(Builder& b, Value q, Value k, const AttentionOptions& options) {
  expect_heads(q);
  const double scale = constant_scale(b, q, options);
  AttentionScores scores{};
  scores.scaled = scaled(b, b.matmul(widen(b, q), b.swap_axes(repeat_heads(b, k, q->dim(1)), 2, 3)), scale);
  scores.capped = scores.scaled;
  if (options.softcap > 0) {
    scores.capped =
        scaled(b, b.map(Fn::tanh, {scaled(b, scores.scaled, 1 / options.softcap)}), options.softcap);
  }
  AttentionOptions masks = options;
  if (options.causal) {
    Value distances = key_distances(b, q->dim(2), k->dim(2));
    masks.add_mask(b, b.map(Fn::less_equal, {distances, b.size_value(k->dim(2) - q->dim(2))}));
  }
  scores.biased = scale_and_shift(b, scores.capped, nullptr, masks.bias);
  scores.probabilities = softmax_with_sink(b, scores.biased, options.sink);
  if (options.zero_masked) {
    Value sees_nothing =
        b.map(Fn::equal, {b.reduce(Fn::max, scores.biased, {3}), lowest(b, scores.biased->dtype())});
    scores.probabilities = b.select(sees_nothing, b.scalar_like(q, 0), scores.probabilities);
  }
  return scores;
}

Value key_distances(Builder& b, Expr queries, Expr keys) {
  return b.sub(positions(b, {queries, keys}, 1), positions(b, {queries, keys}, 0));
}

Value rotary_embedding(Builder& b, Value x, Value cos, Value sin, bool interleaved) {
  expect_heads(x);
  const Expr pairs = cos->dim(normalize_axis(-1, cos->rank()));
  cos = b.unsqueeze(cos, 1);
  sin = b.unsqueeze(sin, 1);
  Value first = widen(b, b.slice(x, 3, 0, pairs, interleaved ? 2 : 1));
  Value second = widen(b, interleaved ? b.slice(x, 3, 1, pairs, 2) : b.slice(x, 3, pairs, pairs));
  const auto times = [&](Value half, Value table) { return map_onto(b, Fn::mul, half, table); };
  const Values halves{b.convert(b.sub(times(first, cos), times(second, sin)), x->dtype()),
                      b.convert(b.add(times(second, cos), times(first, sin)), x->dtype())};
  Value rotated = interleaved
                      ? b.reshape(stack(b, halves, 4), joined(dim_range(x->dims(), 0, 3), {2 * pairs}))
                      : b.concat(halves, 3);
  return b.concat({rotated, b.slice(x, 3, 2 * pairs, x->dim(3) - 2 * pairs)}, 3);
}

}  // namespace gk::ops
