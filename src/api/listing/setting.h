// The value of an operator's attribute, as users write it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace gk::api {

/// A JSON value, without the JSON library's heavy header.
struct Setting {
  enum class Kind : std::uint8_t { null, flag, integer, real, text, list, object };

  Setting();
  Setting(const Setting& other);
  Setting& operator=(const Setting& other);
  ~Setting();

  static Setting of(Kind kind);
  static Setting of(std::int64_t value);
  static Setting of(double value);
  static Setting of(std::string_view value);
  static Setting of(const Ints& values);

  /// The member of an object; null if it has none.
  const Setting* find(std::string_view name) const;
  Setting& set(std::string_view name, const Setting& value);

  /// Each throws invalid_input if the value is of another kind. A lone value counts as a list of one.
  std::int64_t as_integer() const;
  double as_real() const;
  const std::string& as_text() const;
  std::vector<Setting> as_list() const;
  Ints as_ints() const;
  DType as_type() const;
  const Setting& at(std::string_view name) const;

  Kind kind = Kind::null;
  std::int64_t integer = 0;  ///< Of a flag too.
  double real = 0;
  std::string text;
  std::vector<Setting> items;  ///< Of a list or object.
  std::string key;             ///< Of a member.
};

/// JSON in which words need no quotes, as "{axes: [0], mode: max}". Infinities and NaN are words.
Setting parse_setting(std::string_view text);

/// Plain JSON in ASCII, apart from Infinity, -Infinity and NaN.
std::string to_json(const Setting& setting);

}  // namespace gk::api
