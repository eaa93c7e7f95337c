// The text form of the IR, which follows MIGraphX's.
#pragma once

#include <string>
#include <string_view>

#include "ir/module.h"

namespace gk::ir {

/// Text from a model with its control characters escaped, but without quotes around it.
std::string escaped(std::string_view text);
/// As "{1, 2}", or "{ ... }" if it is long.
std::string literal_text(const Tensor& literal);
/// As "float_type, {2, 3}, {3, 1}".
std::string type_text(const Type& type);
/// To six digits.
std::string real_text(double value);

/// The name in the text form: the function of a map, "@param", "@literal", or else the operator's.
std::string_view operator_name(const Instruction& instruction);

/// As "[axes={0},starts={0}]", or empty. The function of a map is left out, as it is the map's name.
std::string attribute_text(const Instruction& instruction);

/// One line, without bodies. Values are numbered by Instruction::id.
std::string to_string(const Instruction& instruction);

/// A line for each live instruction, numbered in running order, with bodies indented below their owner.
std::string to_string(const Module& module);

}  // namespace gk::ir
