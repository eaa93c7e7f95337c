// Makes up inputs that a model accepts.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/module.h"

namespace gk::api {

/// Values for the symbols of the inputs: their hints, moved as little as the graph's requirements allow.
Bindings typical_sizes(const ir::Module& module);

/// `dim` at `sizes`. A symbol that depends on data takes its hint.
std::int64_t typical_size(Expr dim, const Bindings& sizes);

/// Seeded values that suit most uses: floats in [-1, 1), any byte, and 0 or 1 for wider integers.
Tensor generate_tensor(DType type, const Ints& shape, std::uint64_t seed);

Tensor filled_tensor(DType type, const Ints& shape, double value);

/// One tensor for each parameter, at typical sizes. Integers that index a table stay within it; other
/// integers and flags, such as masks and counts, are 1.
std::vector<Tensor> generate_inputs(const ir::Module& module, std::uint64_t seed = 0);
/// The same at given sizes.
std::vector<Tensor> generate_inputs(const ir::Module& module, const Bindings& sizes, std::uint64_t seed);

}  // namespace gk::api
