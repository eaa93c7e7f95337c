// Symbolic expressions as device code.
#pragma once

#include <span>
#include <string>
#include <unordered_map>

#include "targets/gpu/codegen/arguments.h"
#include "targets/gpu/codegen/lanes.h"

namespace gk::gpu {

/// Prints in the unsigned type UIndex, so that terms which cancel may wrap around. It writes the statements
/// that the returned code relies on. Code that varies between lanes mentions `l`.
class IndexPrinter {
 public:
  /// The variables of the enclosing blocks, by the expression that they hold.
  using Names = std::unordered_map<Expr, std::string>;

  /// With `hoists`, constant sizes become arguments as symbolic ones do.
  IndexPrinter(Writer& writer, Arguments& arguments, const Lanes& lanes, bool hoists)
      : writer_(writer), arguments_(arguments), lanes_(lanes), hoists_(hoists) {}

  std::string print(Expr expr);
  /// With its constant term as an argument, so that kernels on different slices of a tensor share a source.
  std::string print_offset(Expr expr);
  /// As an Index, for comparisons. The value is made to fit.
  std::string print_signed(Expr expr);

  /// Gives an index variable a value.
  void define(Expr variable, const std::string& code);
  /// Gives the variables of `axes` the coordinates of a row-major position.
  void split(std::string position, std::span<const kir::Axis> axes, bool varying);
  /// Declares a variable, or an array over the lanes, and returns the code that reads it.
  std::string declare(std::string_view type, const std::string& code, bool varying);
  std::string fresh_name(std::string_view prefix) { return format("{}{}", prefix, name_count_++); }

  Names& names() { return names_; }

 private:
  std::string size(Expr expr);
  std::string polynomial(Expr expr);
  std::string atom(Expr expr);
  std::string quotient(const std::string& numerator, Expr divisor, bool may_be_negative);

  Writer& writer_;
  Arguments& arguments_;
  const Lanes& lanes_;
  bool hoists_;
  Names names_;
  int name_count_ = 0;
};

}  // namespace gk::gpu
