// The flags that give dimensions, and other lists of named values.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "options.h"

namespace gk::driver {

using Words = std::vector<std::string>;

/// As they were typed.
struct SizeFlags {
  Words input_dims;
  Words dim_params;
  Words dyn_input_dims;
  std::string default_dyn_dim;
};

std::optional<std::int64_t> parse_integer(const std::string& word);

/// Reads "@a 1 2 @b 3".
std::map<std::string, Words> parse_named(const Words& words, const char* flag);

/// Sets `options.import` and `options.input_shapes`.
void apply_size_flags(const SizeFlags& flags, Options& options);

}  // namespace gk::driver
