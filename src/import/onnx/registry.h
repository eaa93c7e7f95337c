// The table of operators, by domain and opset version.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "import/onnx/node.h"

namespace gk::onnx {

/// The newest version of the standard domain whose meanings are known.
inline constexpr std::int64_t newest_opset = 29;

inline constexpr std::string_view standard_domain;
inline constexpr std::string_view microsoft_domain = "com.microsoft";

/// How to import an operator, from version `since` of its domain until a later entry takes over.
struct Operator {
  /// For an operator with one result.
  constexpr Operator(std::string_view name, Value (*import)(Node&), std::int64_t since = 1)
      : name(name), since(since), import_one(import) {}
  /// For an operator that sets its outputs itself.
  constexpr Operator(std::string_view name, void (*import)(Node&), std::int64_t since = 1)
      : name(name), since(since), import_all(import) {}

  std::string_view name;
  std::int64_t since;
  Value (*import_one)(Node&) = nullptr;
  void (*import_all)(Node&) = nullptr;
};

class Registry {
 public:
  /// All operators.
  static const Registry& instance();

  void add(std::string_view domain, std::initializer_list<Operator> operators);
  /// Null if there is none.
  const Operator* find(std::string_view domain, std::string_view name, std::int64_t opset) const;
  /// Sorted, with the domain in front of those that are not standard.
  std::vector<std::string> names() const;

 private:
  struct Entry {
    std::string_view domain;
    Operator op;
  };
  /// The first entry that sorts after this version of an operator.
  std::vector<Entry>::const_iterator after(std::string_view domain, std::string_view name,
                                           std::int64_t opset) const;

  std::vector<Entry> entries_;  ///< Sorted by domain, name and version.
};

}  // namespace gk::onnx
