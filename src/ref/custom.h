// Operators that users supply. An instruction names one, so a graph that is saved holds only the name.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "ir/module.h"

namespace gk::ref {

class CustomOperator {
 public:
  virtual ~CustomOperator() = default;
  /// May be called from many threads. The result may share its bytes with an input.
  virtual Tensor compute(std::span<const Tensor> inputs) const = 0;
};

/// Precedes the name of an operator that an importer lacks and was told to skip.
inline constexpr std::string_view kSkippedPrefix = "unknown:";

/// Replaces any operator of that name.
void register_custom(const std::string& name, std::shared_ptr<const CustomOperator> custom);
/// Null if there is none.
std::shared_ptr<const CustomOperator> find_custom(const std::string& name);
/// The operator of a `custom` instruction. Throws `unavailable` if it is not registered.
std::shared_ptr<const CustomOperator> custom_of(const ir::Instruction& instruction);

/// Whether a `custom` instruction needs a copy of this operand, since it may overwrite it.
bool needs_own_copy(const ir::Instruction& instruction, std::size_t operand);

/// Gives the symbols that a `custom` instruction defines their values. Throws if the result is not as
/// declared.
void bind_custom_result(const ir::Instruction& instruction, DType type, const Ints& shape, Bindings& sizes);

}  // namespace gk::ref
