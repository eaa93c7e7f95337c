// A vendor's compiler for device code. It needs no device.
#pragma once

#include <string>
#include <vector>

namespace gk::gpu {

/// A file that device code may include.
struct Header {
  const char* name;
  const char* text;
};

/// Every .cuh file of this folder, named by its path from src/.
std::vector<Header> embedded_headers();

class Compiler {
 public:
  virtual ~Compiler() = default;
  /// All that decides a binary besides its source and embedded_headers(): version, options, own headers.
  virtual std::string identity() const = 0;
  /// The file name extension of binaries.
  virtual std::string extension() const = 0;
  virtual std::string source_extension() const { return "cu"; }
  /// Whether calls of `compile` really run side by side. If not, few large units take the least time.
  virtual bool is_parallel() const { return true; }
  /// The binary of one translation unit. Calls may be concurrent.
  virtual std::string compile(const std::string& source) const = 0;
};

}  // namespace gk::gpu
