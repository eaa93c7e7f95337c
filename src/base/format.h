// String formatting with fmt's syntax. Only fmt's light header is exposed, which keeps builds fast.
#pragma once

#include <fmt/core.h>

#include <concepts>
#include <string>
#include <string_view>
#include <type_traits>

namespace gk {
namespace detail {

template <class T>
concept HasToString = !std::is_arithmetic_v<T> && requires(const T& value) {
  { to_string(value) } -> std::convertible_to<std::string_view>;
};

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (HasToString<T>) {
    return std::string(to_string(value));
  } else {
    return (value);
  }
}

template <class T>
using Printable = decltype(printable(std::declval<const T&>()));

std::string vformat(fmt::string_view pattern, fmt::format_args arguments);

template <class... Args>
std::string format_printable(fmt::string_view pattern, const Args&... arguments) {
  return detail::vformat(pattern, fmt::make_format_args(arguments...));
}

}  // namespace detail

template <class... Args>
using FormatString = fmt::format_string<detail::Printable<Args>...>;

/// Formats like fmt::format. Any type with a `to_string` beside it is accepted.
template <class... Args>
std::string format(FormatString<Args...> pattern, const Args&... arguments) {
  return detail::format_printable(pattern, detail::printable(arguments)...);
}

/// The items of a range, formatted and separated.
template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += gk::format("{}", item);
    first = false;
  }
  return text;
}

/// Text from a model, quoted, with control characters and invalid UTF-8 escaped, for use in a message.
std::string quote(std::string_view text);

}  // namespace gk
