// Which floats half precision cannot hold, judging by the operators that make and use them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "ir/module.h"
#include "passes/weights.h"

namespace gk::passes {

/// How far the elements of a value may reach, narrowest first.
enum class Reach : std::uint8_t {
  unit,      ///< About 1 at most, as a sigmoid's.
  modest,    ///< Weights within half's range, and what is made from them and `unit` values alone.
  ordinary,  ///< Activations.
  /// Stored wide, but back in range once combined with an activation or read by a matrix product: means,
  /// reciprocals, converted integers.
  wide,
  sum,      ///< Grows with the length of an axis, until it is divided.
  growth,   ///< Squares and exponentials.
  extreme,  ///< Holds huge constants, as masks do.
};

inline bool is_product(ir::Op op) {
  return op == ir::Op::matmul || op == ir::Op::conv || op == ir::Op::conv_transpose ||
         op == ir::Op::attention;
}

/// The operands of a product that must have one type: all but an attention's bias.
std::span<const ir::Value> factors_of(ir::Value product);

/// The reach of each value, by Instruction::id. `bounds` is from bound_weights. `outer` gives the reach of
/// the last parameters, for a body that captures values.
std::vector<Reach> find_reaches(const ir::Module& module, Weights& weights,
                                const std::vector<std::optional<double>>& bounds,
                                std::span<const Reach> outer);

/// Whether a product is so short that it transforms coordinates rather than features.
bool is_geometric(ir::Value product);

/// By Instruction::id, the values whose low bits matter: they lead to an integer, a comparison, an angle or
/// an exponential with no layer in between that would blur them anyway.
std::vector<bool> find_precise(const ir::Module& module);

/// By Instruction::id, the sums that RMS norms read, and their terms. Nothing bounds such a residual stream,
/// and in trained models like T5 it outgrows fp16.
std::vector<bool> find_unbounded_streams(const ir::Module& module);

}  // namespace gk::passes
