// Checks what a user passes to a model.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace gk::api {

const std::string& parameter_name(ir::Value parameter);

/// The position of an input. Throws invalid_input, listing the model's inputs, if there is none of that name.
std::size_t parameter_index(const ir::Module& module, const std::string& name);

/// For each parameter, its position in `names`. Throws invalid_input if a name is unknown or missing.
std::vector<std::size_t> match_inputs(const ir::Module& module, std::span<const std::string_view> names);

/// Throws invalid_input, naming the input, what was expected and what came, unless all fit.
void check_inputs(const ir::Module& module, std::span<const Tensor> inputs);

/// As "float_type, {1, 3}".
std::string describe(DType type, const Ints& shape);

}  // namespace gk::api
