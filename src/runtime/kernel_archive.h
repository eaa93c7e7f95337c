#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace gk::runtime {

/// The device code of a compiled program, for another process to use instead of a compiler. Each kernel is
/// found by a hash of its source, so one that does not fit is never used.
struct KernelArchive {
  struct Binary {
    std::string bytes;
    std::map<std::string, std::string> entries;  ///< From the hash of a source to its entry point.
  };

  std::string architecture;  ///< Empty for a target that compiles no code.
  std::vector<Binary> binaries;
  std::map<std::string, std::size_t> tuned;  ///< The fastest choice for each problem that was timed.
};

}  // namespace gk::runtime
