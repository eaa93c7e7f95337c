// Operators and macros under MIGraphX's names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/listing/setting.h"

namespace gk::api {

/// Precedes the name of an operator of the IR that has no exact twin among MIGraphX's.
inline constexpr std::string_view kOwnPrefix = "graphkiln::";

struct Operation {
  /// Fills in the defaults. Throws invalid_input if the name or an attribute is unknown.
  static Operation make(const std::string& name, const Setting& given = {});
  /// An operator's name gives that operator.
  static Operation make_macro(const std::string& name, const Setting& given = {});

  std::string name;
  Setting attributes = Setting::of(Setting::Kind::object);
  bool is_macro = false;
};

/// Both are sorted.
std::vector<std::string> operator_names();
std::vector<std::string> macro_names();

}  // namespace gk::api
