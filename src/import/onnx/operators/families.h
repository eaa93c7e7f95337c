// Each file of this folder adds one family of operators to the registry.
#pragma once

#include "import/onnx/registry.h"

namespace gk::onnx {

void add_activations(Registry& registry);
void add_attention(Registry& registry);
void add_branches(Registry& registry);
void add_convolutions(Registry& registry);
void add_elementwise(Registry& registry);
void add_generators(Registry& registry);
void add_indexing(Registry& registry);
void add_linear_algebra(Registry& registry);
void add_loops(Registry& registry);
void add_microsoft_attention(Registry& registry);
void add_normalizations(Registry& registry);
void add_packed(Registry& registry);
void add_quantized(Registry& registry);
void add_random(Registry& registry);
void add_recurrences(Registry& registry);
void add_reductions(Registry& registry);
void add_resizing(Registry& registry);
void add_sampling(Registry& registry);
void add_selections(Registry& registry);
void add_sequences(Registry& registry);
void add_shapes(Registry& registry);
void add_signals(Registry& registry);
void add_slicing(Registry& registry);

}  // namespace gk::onnx
