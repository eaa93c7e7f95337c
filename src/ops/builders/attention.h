// Attention and what surrounds it. Heads are laid out as [batch, heads, length, width].
#pragma once

#include <optional>

#include "ops/builder.h"

namespace gk::ops {

/// From [batch, length, heads * width], and back.
Value split_heads(Builder& b, Value x, std::int64_t heads);
Value merge_heads(Builder& b, Value x);

/// Repeats each head in place until there are `heads`.
Value repeat_heads(Builder& b, Value x, Expr heads);

struct AttentionOptions {
  /// With none, 1 / sqrt(width).
  std::optional<double> scale;
  /// If positive, scores become softcap * tanh(score / softcap) before the bias is added.
  double softcap = 0;
  /// Null, or added to the scores, to which it broadcasts.
  Value bias = nullptr;
  /// Null, or a score for each head that takes part in the softmax but has no value.
  Value sink = nullptr;
  /// The last query sees all keys, and each one before it sees one fewer.
  bool causal = false;
  /// A query that sees no key gives 0, and not NaN.
  bool zero_masked = false;

  void add_bias(Builder& b, Value more);
  /// Adds `penalty` to the scores where the bool `allowed` is false.
  void add_mask(Builder& b, Value allowed, double penalty);
  void add_mask(Builder& b, Value allowed);  ///< With a penalty of minus infinity.
};

/// Several query heads may share each head of the keys and values.
Value attention(Builder& b, Value q, Value k, Value v, const AttentionOptions& options);

/// The stages of the scores, for callers that need them. All are [batch, heads, queries, keys], in fp32 or
/// wider.
struct AttentionScores {
  Value scaled;
  Value capped;
  Value biased;
  Value probabilities;
};
AttentionScores attention_scores(Builder& b, Value q, Value k, const AttentionOptions& options);

/// key - query for each pair of positions, as int64 [queries, keys].
Value key_distances(Builder& b, Expr queries, Expr keys);

/// Rotates pairs of the first 2 * n elements of each head, where `cos` and `sin` are [batch or 1, length, n].
/// A pair is two neighbours if `interleaved`, and else two elements n apart.
Value rotary_embedding(Builder& b, Value x, Value cos, Value sin, bool interleaved);

}  // namespace gk::ops
