// Sizes as users write them: a number, the name of a dynamic dimension, or a formula as "2 * batch + 1".
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "api/listing/setting.h"
#include "ir/module.h"

namespace gk::api {

/// The dynamic dimensions of a program, each under a name of its own.
class Symbols {
 public:
  /// Names the symbols of `size` that are new.
  void learn(Expr size);
  /// For a size whose symbols are all learnt.
  std::string text_of(Expr size) const;
  Setting setting_of(Expr size) const;
  Setting setting_of(const Dims& sizes) const;
  /// With its range, as {name, min, max, optimals}.
  Setting declaration_of(Expr size) const;
  /// As {type, lens}, or {type, dyn_dims}.
  Setting shape_of(const ir::Type& type) const;

  /// Nothing unless it is a known name, or a formula of those.
  std::optional<Expr> parse(std::string_view text) const;
  /// The size that a number, a formula or a dynamic dimension stands for. A dimension with a new name is
  /// declared. One with none is new too, if there is a `new_name` for it; else it is the first that has its
  /// range.
  Expr read(const Setting& size, const std::string& new_name = {});
  ir::Type read_shape(const Setting& shape, const std::string& new_names = {});

 private:
  std::string formula_of(Expr size) const;

  std::map<std::string, Expr, std::less<>> by_name_;
  std::unordered_map<Expr, std::string> names_;
  std::vector<Expr> order_;
};

}  // namespace gk::api
