#pragma once

#include <cstdio>

#include "base/format.h"

namespace gk::driver {

template <class... Args>
void print(FormatString<Args...> pattern, const Args&... arguments) {
  const std::string text = gk::format(pattern, arguments...);
  std::fwrite(text.data(), 1, text.size(), stdout);
}

/// A name from a model: as it is if it is plain, else quoted.
inline std::string label(const std::string& name) {
  std::string quoted = quote(name);
  return !name.empty() && quoted.size() == name.size() + 2 ? name : quoted;
}

}  // namespace gk::driver
