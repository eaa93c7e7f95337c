#pragma once

#include <optional>
#include <string>
#include <vector>

namespace gk {

/// A library opened at run time. It stays loaded until the process ends.
class SharedLibrary {
 public:
  /// Opens the first of `candidates` (file names or paths) that loads; otherwise sets `why_not`.
  static std::optional<SharedLibrary> open(const std::vector<std::string>& candidates, std::string& why_not);

  /// The address of a symbol, or null.
  void* find(const char* symbol) const;

  /// Sets `function`, or throws an error that names the library and the missing symbol.
  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }

  const std::string& name() const { return name_; }

 private:
  SharedLibrary(void* handle, std::string name) : handle_(handle), name_(std::move(name)) {}
  void* require(const char* symbol) const;

  void* handle_;
  std::string name_;
};

/// The folder of the executable or shared library that holds graphkiln's code.
std::string own_folder();

}  // namespace gk
