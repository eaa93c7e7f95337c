// The attention operators of the com.microsoft domain.
#include <algorithm>
#include <array>
#include <limits>

#include "import/onnx/operators/families.h"
#include "ops/builders/attention.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/linear.h"
#include "ops/builders/normalization.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

struct Heads {
  Value q;
  Value k;
  Value v;
};

/// Refuses the variants whose meaning would otherwise be lost without a word.
void refuse_features(const Node& node, std::initializer_list<std::string_view> flags,
                     std::initializer_list<std::size_t> inputs) {
  for (const std::string_view name : flags) {
    if (node.flag(name)) unsupported("its attribute {} is not supported", quote(name));
  }
  for (const std::size_t index : inputs) {
    if (node.has_input(index))
      unsupported("its input {} ({}) is not supported", index, quote(node.proto().inputs[index]));
  }
}

/// Which keys each query may see, shaped to broadcast against the scores.
Value allowed_keys(Builder& b, Value mask, const Heads& heads) {
  const Expr batch = heads.q->dim(0);
  const Expr queries = heads.q->dim(2);
  const Expr keys = heads.k->dim(2);
  if (mask->rank() == 1) {
    // The end of each sequence, perhaps followed by the start of each.
    const auto entries = [&](Expr first) {
      return ops::along_axis(b, b.convert(b.slice(mask, 0, first, batch), DType::i64), 0, 4);
    };
    Value allowed = b.map(Fn::less, {b.iota(keys), entries(0)});
    if (mask->dim(0) == batch || mask->dim(0) == 3 * batch + 2) return allowed;
    // If only the run tells which form it is, a start past the end reads as 0.
    Value starts = b.slice(b.pad(mask, {0}, {batch}), 0, batch, batch);
    return b.map(Fn::bit_and,
                 {allowed, b.map(Fn::less_equal,
                                 {ops::along_axis(b, b.convert(starts, DType::i64), 0, 4), b.iota(keys)})});
  }
  if (mask->rank() == 2) mask = b.unsqueeze(mask, 1);
  mask = mask->rank() == 3 ? b.unsqueeze(mask, 1)
                           : b.slice(b.slice(mask, 2, keys - queries, queries), 3, 0, keys);
  return b.map(Fn::less, {b.scalar(mask->dtype(), 0), mask});
}

ops::AttentionOptions read_options(const Node& node) {
  ops::AttentionOptions options;
  if (const double scale = node.real("scale", 0); scale != 0) options.scale = scale;
  return options;
}

/// The mask is input `mask_index`, and a bias of the scores is input 5.
Value attend(Node& node, const Heads& heads, std::size_t mask_index) {
  Builder& b = node.builder();
  ops::AttentionOptions options = read_options(node);
  options.causal = node.flag("unidirectional");
  options.bias = node.optional_input(5);
  if (node.has_input(mask_index)) {
    options.add_mask(b, allowed_keys(b, node.input(mask_index), heads),
                     node.real("mask_filter_value", -10000));
  }
  return ops::merge_heads(b, ops::attention(b, heads.q, heads.k, heads.v, options));
}

void attention(Node& node) {
  Builder& b = node.builder();
  refuse_features(node, {"do_rotary", "past_present_share_buffer"}, {6});
  Value packed = ops::gemm(b, node.input(0, 3), node.input(1, 2), node.optional_input(2));
  const Dims widths = to_dims(node.ints("qkv_hidden_sizes", {}));
  Values parts = widths.size() == 3 ? ops::split(b, packed, 2, widths) : ops::split_evenly(b, packed, 2, 3);
  for (Value& part : parts) part = ops::split_heads(b, part, node.integer("num_heads"));
  Heads heads{parts[0], parts[1], parts[2]};
  if (node.has_input(4)) {
    heads.k = b.concat({ops::select_index(b, node.input(4, 5), 0, 0), heads.k}, 2);
    heads.v = b.concat({ops::select_index(b, node.input(4), 0, 1), heads.v}, 2);
  }
  node.set_output(0, attend(node, heads, 3));
  if (node.wants_output(1)) node.set_output(1, ops::stack(b, {heads.k, heads.v}, 0));
}

/// The queries, keys and values, which come apart or packed as [batch, length, heads, 2 or 3, width].
Heads unpack_heads(Node& node) {
  Builder& b = node.builder();
  const std::int64_t count = node.integer("num_heads");
  std::array<Value, 3> parts{};
  std::array<bool, 3> takes_bias{};
  for (std::size_t input = 0, next = 0; next < parts.size(); ++input) {
    Value x = node.input(input);
    const std::size_t end = x->rank() == 5 ? parts.size() : next + 1;
    for (std::int64_t slot = 0; next < end; ++slot, ++next) {
      // Keys and values that come as heads are an earlier step's, with the bias already added.
      takes_bias.at(next) = x->rank() != 4;
      parts.at(next) = x->rank() == 5   ? b.swap_axes(ops::select_index(b, x, 3, slot), 1, 2)
                       : x->rank() == 4 ? x
                                        : ops::split_heads(b, x, count);
    }
  }
  Expr start = 0;
  for (std::size_t i = 0; node.has_input(3) && i < parts.size(); ++i) {
    const Expr width = parts.at(i)->dim(3);
    Value bias = b.reshape(b.slice(node.input(3, 1), 0, start, count * width), {count, 1, width});
    if (takes_bias.at(i)) parts.at(i) = b.add(parts.at(i), bias);
    start = start + count * width;
  }
  return {parts[0], parts[1], parts[2]};
}

void multi_head_attention(Node& node) {
  Builder& b = node.builder();
  refuse_features(node, {}, {8, 9});
  Heads heads = unpack_heads(node);
  if (node.has_input(6)) {
    heads.k = b.concat({node.input(6, 4), heads.k}, 2);
    heads.v = b.concat({node.input(7, 4), heads.v}, 2);
  }
  node.set_outputs(Values{attend(node, heads, 4), heads.k, heads.v});
}

Heads grouped_heads(Node& node) {
  Builder& b = node.builder();
  const std::int64_t query_heads = node.integer("num_heads");
  const std::int64_t key_heads = node.integer("kv_num_heads");
  if (node.has_input(1)) {
    return {ops::split_heads(b, node.input(0), query_heads), ops::split_heads(b, node.input(1), key_heads),
            ops::split_heads(b, node.input(2), key_heads)};
  }
  Value all = ops::split_heads(b, node.input(0), (Expr(query_heads) + 2 * Expr(key_heads)).value());
  const Values parts = ops::split(b, all, 1, {query_heads, key_heads, key_heads});
  return {parts[0], parts[1], parts[2]};
}

/// Applies the optional norms and the rotary embedding. `positions` is [batch, length].
void prepare_queries_and_keys(Node& node, Heads& heads, Value positions) {
  Builder& b = node.builder();
  if (node.has_input(14)) {
    const double epsilon = node.real("qk_norm_epsilon", 1e-6);
    heads.q = ops::rms_norm(b, heads.q, -1, node.real("q_norm_epsilon", epsilon), node.input(14));
    heads.k = ops::rms_norm(b, heads.k, -1, node.real("k_norm_epsilon", epsilon), node.input(15));
  }
  if (!node.flag("do_rotary")) return;
  if (node.has_input(9)) positions = node.input(9, 2);
  Value cos = b.gather(node.input(7, 2), positions, 0);
  Value sin = b.gather(node.input(8, 2), positions, 0);
  heads.q = ops::rotary_embedding(b, heads.q, cos, sin, node.flag("rotary_interleaved"));
  heads.k = ops::rotary_embedding(b, heads.k, cos, sin, node.flag("rotary_interleaved"));
}

/// The least of the sequences' last positions. All layers share the one read of it, which the run waits for.
Expr least_last_position(Builder& b, Value positions) {
  const auto is_least = [](Value user) {
    return user->is(Op::reduce) && user->attributes.fn() == Fn::min && user->elements() == 1;
  };
  const auto earlier = std::ranges::find_if(positions->users, is_least);
  Value least = earlier != positions->users.end()
                    ? *earlier
                    : b.reduce(Fn::min, positions, ops::axis_range(0, positions->rank()));
  return ops::read_sizes(b, least, {.low = std::numeric_limits<std::int32_t>::min()})[0];
}

/// A cache of `length` that holds `past` (or nothing) up to `start`, which is [batch, 1, 1, 1], then `fresh`.
Value updated_cache(Builder& b, Value past, Value fresh, Value start, Expr length) {
  Value place = b.sub(ops::along_axis(b, b.iota(length), 2, 4), start);
  Value nearest = ops::clip(b, place, b.integer(0), b.size_value(fresh->dim(2) - 1));
  Value rows = ops::gather_nd(b, fresh, b.broadcast(nearest, {fresh->dim(0), fresh->dim(1), length, 1}), 2);
  Value cache = b.select(b.map(Fn::equal, {place, nearest}), rows, b.scalar(fresh->dtype(), 0));
  if (past == nullptr) return cache;
  return b.select(ops::is_negative(b, place), b.pad(past, Dims(4), {0, 0, length - past->dim(2), 0}), cache);
}

/// Likewise, with the rows that every sequence keeps set apart. When they are the whole past, as they are
/// unless it is padded, the cache grows in place.
Value grown_cache(Node& node, Value past, Value fresh, Value start, Expr length) {
  Builder& b = node.builder();
  if (past == nullptr || past->dim(2).is_constant()) return updated_cache(b, past, fresh, start, length);
  const Expr kept = min(max(least_last_position(b, node.input(5)) + 1 - fresh->dim(2), 0), past->dim(2));
  Value rest = updated_cache(b, b.slice(past, 2, kept, past->dim(2) - kept), fresh,
                             b.sub(start, b.size_value(kept)), length - kept);
  return b.concat({b.slice(past, 2, 0, kept), rest}, 2);
}

void group_query_attention(Node& node) {
  Builder& b = node.builder();
  refuse_features(node, {"sliding_window_cache"}, {12, 13, 16});
  Heads heads = grouped_heads(node);
  const Expr queries = heads.q->dim(2);
  Value totals =
      ops::map_scalar(b, Fn::add, ops::along_axis(b, b.convert(node.input(5), DType::i64), 0, 4), 1);
  // A first prompt may be padded on the right, and then has more queries than keys.
  Value start = ops::map_scalar(b, Fn::max, b.sub(totals, b.size_value(queries)), 0);
  prepare_queries_and_keys(node, heads, b.add(b.reshape(start, {start->dim(0), 1}), b.iota(queries)));

  const Expr total = ops::read_sizes(b, node.scalar_input(6))[0];
  const Expr length = node.has_input(3) ? max(total, node.input(3, 4)->dim(2)) : total;
  heads.k = grown_cache(node, node.optional_input(3), heads.k, start, length);
  heads.v = grown_cache(node, node.has_input(4) ? node.input(4, 4) : nullptr, heads.v, start, length);

  ops::AttentionOptions options = read_options(node);
  options.softcap = node.real("softcap", 0);
  options.zero_masked = true;
  options.sink = node.integer("smooth_softmax", 0) == 1 && !node.has_input(11) ? b.scalar(DType::f32, 0)
                                                                               : node.optional_input(11);
  if (node.has_input(10))
    options.bias = ops::pad(b, node.input(10, 4), Dims(4), {0, 0, 0, length - node.input(10)->dim(3)});
  Value ahead = b.sub(ops::key_distances(b, queries, length), start);
  options.add_mask(b, b.map(Fn::less, {b.iota(length), totals}));
  if (node.flag("causal", true)) options.add_mask(b, ops::map_scalar(b, Fn::less_equal, ahead, 0));
  if (const std::int64_t window = node.integer("local_window_size", -1); window >= 0) {
    options.add_mask(b, b.map(Fn::less, {b.integer(-window), ahead}));
  }
  node.set_outputs(
      Values{ops::merge_heads(b, ops::attention(b, heads.q, heads.k, heads.v, options)), heads.k, heads.v});
}

}  // namespace

void add_microsoft_attention(Registry& registry) {
  registry.add(microsoft_domain, {
                                     {"Attention", attention},
                                     {"GroupQueryAttention", group_query_attention},
                                     {"MultiHeadAttention", multi_head_attention},
                                 });
}

}  // namespace gk::onnx
