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
  /// Whether to load each binary at once, so that one which the driver refuses can be compiled again.
  bool is_tried_on_device = false;
};

/// How each note begins that says why a saved program was compiled again.
inline constexpr const char* kRecompileNote = "The program was saved for ";

}  // namespace gk::runtime
