// Attention in the standard domain, and rotary embeddings.
#include "ops/builders/attention.h"

#include <array>

#include "import/onnx/operators/families.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/linear_attention.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::onnx {
namespace {

/// Input `index` as heads. If it has rank 3, the attribute says how many it packs.
Value heads_input(Node& node, std::size_t index, std::string_view count) {
  if (node.input(index)->rank() != 3) return node.input(index, 4);
  return ops::split_heads(node.builder(), node.input(index), node.integer(count));
}

ops::AttentionOptions read_scale(const Node& node) {
  ops::AttentionOptions options;
  if (node.has("scale")) options.scale = node.real("scale", 1);
  return options;
}

/// Keys past the end of a short mask are hidden.
void add_given_mask(Builder& b, Value mask, Expr keys, ops::AttentionOptions& options) {
  if (is_integer(mask->dtype())) mask = b.convert(mask, DType::f32);
  if (mask->rank() > 0 && mask->dim(-1) != keys) {
    Dims after(mask->rank());
    after.back() = keys - mask->dim(-1);
    mask = b.pad(mask, Dims(mask->rank()), after, ops::lowest(b, mask->dtype()));
  }
  if (mask->dtype() == DType::boolean) {
    options.add_mask(b, mask);
  } else {
    options.add_bias(b, mask);
  }
}

/// Causality, sliding windows and the lengths of padded keys. `past` keys come before the first query.
void add_positional_masks(Node& node, Expr queries, Expr keys, Expr past, ops::AttentionOptions& options) {
  Builder& b = node.builder();
  const auto require_at_most = [&](Value x, Value y) { options.add_mask(b, b.map(Fn::less_equal, {x, y})); };
  Value offset = b.size_value(past);
  if (node.has_input(6)) {
    Value lengths = ops::along_axis(b, node.input(6), 0, 4);
    options.add_mask(b, b.map(Fn::less, {b.iota(keys), lengths}));
    offset = b.sub(lengths, b.size_value(queries));
  }
  Value ahead = b.sub(ops::key_distances(b, queries, keys), offset);
  options.causal = node.flag("is_causal") && !node.has_input(6) && past == keys - queries;
  const std::int64_t right = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
  if (right >= 0 && !options.causal) require_at_most(ahead, b.integer(right));
  if (const std::int64_t left = node.integer("left_window_size", -1); left >= 0)
    require_at_most(b.integer(-left), ahead);
}

void attention(Node& node) {
  Builder& b = node.builder();
  Value q = heads_input(node, 0, "q_num_heads");
  Value k = heads_input(node, 1, "kv_num_heads");
  Value v = heads_input(node, 2, "kv_num_heads");
  Expr past = 0;
  if (node.has_input(4) || node.has_input(5)) {
    past = node.input(4, 4)->dim(2);
    k = b.concat({node.input(4), k}, 2);
    v = b.concat({node.input(5, 4), v}, 2);
  }
  ops::AttentionOptions options = read_scale(node);
  options.softcap = node.real("softcap", 0);
  if (node.has_input(3)) add_given_mask(b, node.input(3), k->dim(2), options);
  add_positional_masks(node, q->dim(2), k->dim(2), past, options);
  options.zero_masked = options.bias != nullptr;

  Value result = ops::attention(b, q, k, v, options);
  node.set_outputs(Values{node.input(0)->rank() == 3 ? ops::merge_heads(b, result) : result, k, v});
  if (!node.wants_output(3)) return;
  const ops::AttentionScores scores = ops::attention_scores(b, q, k, options);
  const std::array stages{scores.scaled, scores.capped, scores.biased, scores.probabilities};
  const std::int64_t stage = node.integer("qk_matmul_output_mode", 0);
  if (stage < 0 || stage >= std::ssize(stages))
    invalid("its qk_matmul_output_mode is {}, but must be 0 to 3", stage);
  node.set_output(3, b.convert(stages.at(stage), q->dtype()));
}

Value flex_attention(Node& node) {
  Builder& b = node.builder();
  Value q = node.input(0, 4);
  const auto modified = [&](std::string_view name, Value x) {
    if (!node.has(name)) return x;
    const Items results =
        node.inline_graph(node.graph(name), {b.convert(x, node.dtype("softmax_precision", x->dtype()))});
    if (results.size() != 1 || results[0].kind != Item::Kind::tensor)
      invalid("its {} must give one tensor", name);
    return results[0].tensors[0];
  };
  Value scores = modified("score_mod", ops::attention_scores(b, q, node.input(1), read_scale(node)).scaled);
  Value probabilities = modified("prob_mod", b.softmax(scores, -1));
  return b.convert(b.matmul(probabilities, ops::repeat_heads(b, node.input(2), q->dim(1))), q->dtype());
}

void linear_attention(Node& node) {
  Builder& b = node.builder();
  const std::int64_t key_heads = node.integer("kv_num_heads");
  const std::int64_t value_heads = node.flag("v_num_heads") ? node.integer("v_num_heads") : key_heads;
  ops::LinearAttentionInputs inputs{ops::split_heads(b, node.input(0), node.integer("q_num_heads")),
                                    ops::split_heads(b, node.input(1), key_heads),
                                    ops::split_heads(b, node.input(2), value_heads)};
  const DType type = inputs.q->dtype();
  const Expr width = inputs.k->dim(3);
  inputs.state = node.has_input(3)
                     ? node.input(3, 4)
                     : b.full({inputs.v->dim(0), value_heads, width, inputs.v->dim(3)}, type, 0);
  node.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  const std::string_view rule = node.text("update_rule", "gated_delta");
  if (rule.starts_with("gated")) inputs.decay = ops::split_heads(b, node.input(4), value_heads);
  if (rule.ends_with("delta")) inputs.rate = b.unsqueeze(b.swap_axes(node.input(5, 3), 1, 2), 3);

  const ops::LinearAttention result = ops::linear_attention(b, inputs, node.wants_output(2));
  const double given = node.real("scale", 0);
  Value scale = given != 0 ? b.scalar(DType::f32, given)
                           : b.map(Fn::rsqrt, {b.convert(b.size_value(width), DType::f32)});
  node.set_output(0, b.convert(ops::merge_heads(b, b.mul(result.output, scale)), type));
  node.set_output(1, b.convert(result.last_state, inputs.state->dtype()));
  if (node.wants_output(2))
    node.set_output(2, b.convert(b.swap_axes(result.states, 0, 1), inputs.state->dtype()));
}

/// Rotates input 0, which has `heads` heads if its rank is 3, by tables of [batch, length, pairs].
Value rotate(Node& node, std::int64_t heads, Value cos, Value sin) {
  Builder& b = node.builder();
  Value x = node.input(0);
  if (const std::int64_t width = node.integer("rotary_embedding_dim", 0); width > 0) {
    cos = b.slice(cos, -1, 0, width / 2);
    sin = b.slice(sin, -1, 0, width / 2);
  }
  const bool is_packed = x->rank() == 3;
  x = ops::rotary_embedding(b, is_packed ? ops::split_heads(b, x, heads) : x, cos, sin,
                            node.flag("interleaved"));
  return is_packed ? ops::merge_heads(b, x) : x;
}

Value rotary_embedding(Node& node) {
  const auto table = [&](std::size_t index) {
    return node.has_input(3) ? node.builder().gather(node.input(index, 2), node.input(3, 2), 0)
                             : node.input(index, 3);
  };
  Value cos = table(1);
  return rotate(node, node.integer("num_heads", 0), cos, table(2));
}

Value microsoft_rotary_embedding(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  Value positions = node.input(1);
  if (node.flag("is_packed_batching")) unsupported("packed batching is not supported");
  // A single position is that of the first token.
  if (positions->rank() < 2) {
    positions =
        b.unsqueeze(b.add(b.iota(x->dim(ops::normalize_axis(-2, x->rank()))), node.scalar_input(1)), 0);
  }
  Value cos = b.gather(node.input(2, 2), positions, 0);
  std::int64_t heads = node.integer("num_heads", 0);
  if (heads == 0 && x->rank() == 3) heads = floor_div(x->dim(2), 2 * cos->dim(-1)).constant().value_or(0);
  return rotate(node, heads, cos, b.gather(node.input(3, 2), positions, 0));
}

}  // namespace

void add_attention(Registry& registry) {
  registry.add(standard_domain, {{"Attention", attention, 23},
                                 {"LinearAttention", linear_attention},
                                 {"RotaryEmbedding", rotary_embedding, 23}});
  registry.add("ai.onnx.preview", {{"FlexAttention", flex_attention}});
  registry.add(microsoft_domain, {{"RotaryEmbedding", microsoft_rotary_embedding}});
}

}  // namespace gk::onnx
