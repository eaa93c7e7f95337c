// Recurrent layers, with the gate orders and tensor layouts of ONNX.
#pragma once

#include <functional>
#include <vector>

#include "ops/builder.h"

namespace gk::ops {

struct Recurrence {
  enum class Cell : std::uint8_t { plain, gru, lstm };
  using Activation = std::function<Value(Builder&, Value)>;
  struct Direction {
    bool backwards = false;
    std::vector<Activation> activations;  ///< One for a plain cell, two for a GRU, three for an LSTM.
  };

  Cell cell = Cell::plain;
  std::vector<Direction> directions;
  Value input_weights = nullptr;  ///< [directions, gates * hidden, input]
  Value state_weights = nullptr;  ///< [directions, gates * hidden, hidden]

  // The rest is optional.
  Value bias = nullptr;            ///< [directions, 2 * gates * hidden]: the input's, then the state's.
  Value lengths = nullptr;         ///< [batch]
  Value initial_hidden = nullptr;  ///< [directions, batch, hidden]
  Value initial_cell = nullptr;    ///< [directions, batch, hidden]
  Value peepholes = nullptr;       ///< [directions, 3 * hidden]
  /// [directions, hidden, cells], of an LSTM. Its gates, peepholes and cell are then `cells` wide.
  Value projection = nullptr;
  std::optional<double> clip;  ///< Bounds what enters each gate.
  bool linear_before_reset = false;
  bool couple_input_and_forget = false;
};

/// From x[steps, batch, input], gives all hidden states [steps, directions, batch, hidden], the last ones
/// and, for an LSTM, the last cells.
Values recurrent_layer(Builder& b, Value x, const Recurrence& layer);

}  // namespace gk::ops
