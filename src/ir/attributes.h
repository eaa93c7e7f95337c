#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/tensor.h"
#include "ir/op.h"
#include "sym/expr.h"

namespace gk::ir {

/// The named settings of an instruction. Flags are integers. Getters throw if the name or type is wrong.
class Attributes {
 public:
  struct Entry {
    // Out of line, like all members here: inlined variant code would slow every file's build.
    Entry(std::string_view name, std::int64_t value);
    Entry(std::string_view name, int value);
    Entry(std::string_view name, bool value);
    Entry(std::string_view name, double value);
    Entry(std::string_view name, const char* value);
    Entry(std::string_view name, const std::string& value);
    Entry(std::string_view name, DType value);
    Entry(std::string_view name, Fn value);
    Entry(std::string_view name, Expr value);
    Entry(std::string_view name, const Ints& value);
    Entry(std::string_view name, const Dims& value);
    Entry(const Entry& other);
    Entry& operator=(const Entry& other);
    ~Entry();

    std::string name;
    std::variant<std::int64_t, double, std::string, DType, Fn, Expr, Ints, Dims> value;
  };

  Attributes();
  Attributes(std::initializer_list<Entry> entries);
  Attributes(const Attributes& other);
  Attributes(Attributes&& other) noexcept;
  Attributes& operator=(const Attributes& other);
  Attributes& operator=(Attributes&& other) noexcept;
  ~Attributes();

  bool has(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  /// False if absent.
  bool flag(std::string_view name) const;
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  DType type(std::string_view name = "type") const;
  Fn fn(std::string_view name = "fn") const;
  Expr expr(std::string_view name) const;
  const Ints& ints(std::string_view name) const;
  const Dims& dims(std::string_view name) const;

  void set(const Entry& entry);
  void erase(std::string_view name);
  const std::vector<Entry>& entries() const { return entries_; }

  /// Both ignore the order of entries.
  bool operator==(const Attributes& other) const;
  std::uint64_t hash() const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace gk::ir
