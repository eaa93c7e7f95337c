#include "ops/builders/recurrent.h"

#include "base/error.h"
#include "ops/builders/control_flow.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::ops {
namespace {

using Cell = Recurrence::Cell;

std::int64_t gate_count(Cell cell) {
  if (cell == Cell::plain) return 1;
  return cell == Cell::gru ? 3 : 4;
}

Expr gate_width(const Recurrence& layer) {
  return (layer.projection != nullptr ? layer.projection : layer.state_weights)->dim(-1);
}

/// One direction's row of a parameter, ready for arithmetic. Null stays null.
Value row(Builder& b, Value x, std::int64_t direction) {
  return x == nullptr ? nullptr : widen(b, select_index(b, x, 0, direction));
}

/// The arithmetic of one direction in one step.
struct CellStep {
  Builder& b;
  const Recurrence& layer;
  const std::vector<Recurrence::Activation>& activations;
  Value input;  ///< [batch, gates * hidden]: the input's share of each gate, with its bias.
  Value weights;
  Value bias;
  Value peepholes;
  Value projection;

  Value gates(Value x, std::int64_t first, std::int64_t count = 1, std::int64_t axis = -1) const {
    const Expr width = gate_width(layer);
    return b.slice(x, axis, width * first, width * count);
  }

  /// The state's share of some gates.
  Value recur(Value hidden, std::int64_t first, std::int64_t count) const {
    Value product = b.matmul(hidden, b.swap_axes(gates(weights, first, count, 0), 0, 1));
    return bias == nullptr ? product : b.add(product, gates(bias, gate_count(layer.cell) + first, count));
  }

  Value activate(std::size_t which, Value x) const {
    return activations[which](b, layer.clip ? clip(b, x, -*layer.clip, *layer.clip) : x);
  }

  Value complement(Value x) const { return b.sub(b.scalar_like(x, 1), x); }

  Values plain(Value hidden) const { return {activate(0, b.add(input, recur(hidden, 0, 1)))}; }

  Values gru(Value hidden) const {
    Value state = recur(hidden, 0, layer.linear_before_reset ? 3 : 2);
    Value update = activate(0, b.add(gates(input, 0), gates(state, 0)));
    Value reset = activate(0, b.add(gates(input, 1), gates(state, 1)));
    Value kept =
        layer.linear_before_reset ? b.mul(reset, gates(state, 2)) : recur(b.mul(reset, hidden), 2, 1);
    Value candidate = activate(1, b.add(gates(input, 2), kept));
    return {b.add(b.mul(complement(update), candidate), b.mul(update, hidden))};
  }

  Values lstm(Value hidden, Value cell) const {
    Value state = recur(hidden, 0, 4);
    // Added gate by gate, the input's row is read where it lies. A product's epilogue would need a copy.
    const auto total = [&](std::int64_t index) { return b.add(gates(input, index), gates(state, index)); };
    const auto gate = [&](std::int64_t index, Value seen) {
      Value sum = total(index);
      return activate(0, peepholes == nullptr ? sum : b.add(sum, b.mul(gates(peepholes, index), seen)));
    };
    Value admit = gate(0, cell);
    Value keep = layer.couple_input_and_forget ? complement(admit) : gate(2, cell);
    Value next = b.add(b.mul(keep, cell), b.mul(admit, activate(1, total(3))));
    Value shown = b.mul(gate(1, next), activations[2](b, next));
    return {projection == nullptr ? shown : b.matmul(shown, b.swap_axes(projection, 0, 1)), next};
  }

  Values next(std::span<const Value> state) const {
    if (layer.cell == Cell::plain) return plain(state[0]);
    return layer.cell == Cell::gru ? gru(state[0]) : lstm(state[0], state[1]);
  }
};

/// Advances all directions by a step. `captured` holds the state weights, bias, peepholes, projection and
/// lengths, then the input's share for each direction.
Values advance(Builder& b, const Recurrence& layer, Value step, const Values& state, const Values& captured) {
  const std::size_t state_size = state.size() / layer.directions.size();
  Value lengths = captured[4];
  Values results;
  Values outputs;
  for (std::int64_t d = 0; d < std::ssize(layer.directions); ++d) {
    Value inputs = captured[5 + d];
    Value time = layer.directions[d].backwards ? b.sub(b.size_value(inputs->dim(0) - 1), step) : step;
    const CellStep cell{b,
                        layer,
                        layer.directions[d].activations,
                        b.gather(inputs, time, 0),
                        row(b, captured[0], d),
                        row(b, captured[1], d),
                        row(b, captured[2], d),
                        row(b, captured[3], d)};
    const std::span<const Value> previous = std::span(state).subspan(d * state_size, state_size);
    Values next = cell.next(previous);
    outputs.push_back(next[0]);
    if (lengths != nullptr) {
      Value active = b.unsqueeze(b.map(Fn::less, {time, b.convert(lengths, DType::i64)}), 1);
      outputs.back() = b.select(active, next[0], b.scalar_like(next[0], 0));
      for (std::size_t i = 0; i < state_size; ++i) next[i] = b.select(active, next[i], previous[i]);
    }
    results.insert(results.end(), next.begin(), next.end());
  }
  results.insert(results.end(), outputs.begin(), outputs.end());
  return results;
}

void require_shape(Builder& b, Value x, const Dims& dims, const std::string& what) {
  if (x == nullptr) return;
  if (x->dims().size() != dims.size()) {
    fail(ErrorKind::invalid_model, "{} must have shape {}, but has {}", what, dims, x->dims());
  }
  for (std::size_t i = 0; i < dims.size(); ++i) {
    b.require_equal(x->dims()[i], dims[i], format("dimension {} of {} and what the layer needs", i, what));
  }
}

void check_shapes(Builder& b, Value x, const Recurrence& layer) {
  const Expr count = std::ssize(layer.directions);
  const Expr hidden = layer.state_weights->dim(-1);
  const Expr cells = gate_width(layer);
  const Expr width = cells * gate_count(layer.cell);
  require_shape(b, layer.input_weights, {count, width, x->dim(2)}, "the input weights");
  require_shape(b, layer.state_weights, {count, width, hidden}, "the recurrence weights");
  require_shape(b, layer.bias, {count, width * 2}, "the bias");
  require_shape(b, layer.lengths, {x->dim(1)}, "the sequence lengths");
  require_shape(b, layer.initial_hidden, {count, x->dim(1), hidden}, "the initial state");
  require_shape(b, layer.initial_cell, {count, x->dim(1), cells}, "the initial cell");
  require_shape(b, layer.peepholes, {count, cells * 3}, "the peepholes");
  require_shape(b, layer.projection, {count, hidden, cells}, "the projection");
}

}  // namespace

Values recurrent_layer(Builder& b, Value x, const Recurrence& layer) {
  check_shapes(b, x, layer);
  const std::int64_t count = std::ssize(layer.directions);
  std::vector<std::pair<Value, Expr>> initial{{layer.initial_hidden, layer.state_weights->dim(2)}};
  if (layer.cell == Cell::lstm) initial.emplace_back(layer.initial_cell, gate_width(layer));
  Values state;
  Values captured{layer.state_weights, layer.bias, layer.peepholes, layer.projection, layer.lengths};
  for (std::int64_t d = 0; d < count; ++d) {
    for (const auto& [given, width] : initial) {
      const Dims state_dims{x->dim(1), width};
      state.push_back(given != nullptr ? b.reshape(row(b, given, d), state_dims)
                                       : b.full(state_dims, compute_type(x->dtype()), 0));
    }
    // The input's share of all steps is one large product, outside the loop.
    Value share = b.matmul(widen(b, x), b.swap_axes(row(b, layer.input_weights, d), 0, 1));
    if (layer.bias != nullptr) share = b.add(share, b.slice(row(b, layer.bias, d), 0, 0, share->dim(2)));
    captured.push_back(share);
  }

  const Values results = repeat(b, x->dim(0), state, captured,
                                [&](Builder& inner, Value step, const Values& now, const Values& operands) {
                                  return advance(inner, layer, step, now, operands);
                                });
  std::vector<Values> parts(1 + initial.size());
  for (std::int64_t d = 0; d < count; ++d) {
    Value history = results[state.size() + d];
    parts[0].push_back(layer.directions[d].backwards ? flip(b, history, 0) : history);
    for (std::size_t i = 0; i < initial.size(); ++i) parts[1 + i].push_back(results[d * initial.size() + i]);
  }
  Values outputs;
  for (const Values& part : parts) outputs.push_back(b.convert(stack(b, part, -3), x->dtype()));
  return outputs;
}

}  // namespace gk::ops
