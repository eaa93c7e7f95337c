#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/format.h"

namespace gk::driver {

/// Writes to stdout, above the line of any Progress.
void write_report(std::string_view text);
/// Sends all later reports to stderr, leaving stdout to a file's contents.
void report_on_stderr();

template <class... Args>
void print(FormatString<Args...> pattern, const Args&... arguments) {
  write_report(gk::format(pattern, arguments...));
}

/// A name from a model: as it is if it is plain, else quoted.
inline std::string label(const std::string& name) {
  std::string quoted = quote(name);
  return !name.empty() && quoted.size() == name.size() + 2 ? name : quoted;
}

/// Each with a space before it.
inline std::string labels(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += " " + label(name);
  return text;
}

}  // namespace gk::driver
