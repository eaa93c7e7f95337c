#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// Heads are [batch, heads, length, width]. Queries and keys may have fewer heads than the values, and the
/// queries more.
struct LinearAttentionInputs {
  Value q = nullptr;
  Value k = nullptr;
  Value v = nullptr;
  Value state = nullptr;  ///< [batch, value heads, key width, value width]
  Value decay =
      nullptr;  ///< Null, or the log of the share of the state that is kept: of width 1 or the keys'.
  Value rate = nullptr;  ///< Null, or the step of the delta rule, of width 1.
};

/// All are fp32.
struct LinearAttention {
  Value output;  ///< q^T state for each token, as heads.
  Value last_state;
  Value states;  ///< [length, state...], if asked for.
};

/// For each token, decays the state and adds the outer product of its key and value. With a rate, the value
/// is first replaced by a step towards it from what the state gives for the key.
LinearAttention linear_attention(Builder& b, const LinearAttentionInputs& inputs, bool keep_states);

}  // namespace gk::ops
