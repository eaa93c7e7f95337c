// The tree of values in a saved file, whatever its encoding.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"

namespace gk::saved {

/// Thrown where a file is not as its format says. The message does not name the file.
template <class... Args>
[[noreturn]] void reject(FormatString<Args...> pattern, const Args&... arguments) {
  fail(ErrorKind::invalid_model, pattern, arguments...);
}

/// An integer, any bytes as text, a list or a map. Each getter rejects an item of another kind.
class Item {
 public:
  using List = std::vector<Item>;
  using Map = std::vector<std::pair<std::string, Item>>;
  using Value = std::variant<std::int64_t, std::string, List, Map>;

  // Out of line, since inlined variant code is slow to build.
  // NOLINTBEGIN(google-explicit-constructor)
  Item(std::int64_t integer = 0);
  Item(std::string text);
  Item(List list);
  Item(Map map);
  // NOLINTEND(google-explicit-constructor)
  Item(const Item& other);
  Item(Item&& other) noexcept;
  Item& operator=(const Item& other);
  Item& operator=(Item&& other) noexcept;
  ~Item();

  std::int64_t integer() const;
  bool flag() const { return integer() != 0; }
  /// A position among `count` things.
  std::size_t index(std::size_t count) const;
  const std::string& text() const;
  const List& list() const;
  const Map& map() const;

  /// A field of a map.
  const Item& operator[](std::string_view name) const;
  /// Null if there is none.
  const Item* find(std::string_view name) const;
  /// Empty if there is none.
  const List& list_at(std::string_view name) const;
  void add(std::string name, Item item);

  const Value& value() const { return value_; }
  Value& value() { return value_; }

 private:
  Value value_;
};

template <class Range, class Convert>
Item list_of(const Range& range, const Convert& convert) {
  Item::List list;
  for (const auto& element : range) list.emplace_back(convert(element));
  return list;
}

template <class Range>
Item list_of(const Range& range) {
  return Item::List(range.begin(), range.end());
}

std::vector<std::int64_t> to_integers(const Item& list);
std::vector<std::string> to_texts(const Item& list);

/// The member of an enumeration whose `to_string` is `name`.
template <class Enum>
Enum named(const std::string& name, Enum last, const char* what) {
  for (int number = 0; number <= static_cast<int>(last); ++number) {
    if (to_string(static_cast<Enum>(number)) == name) return static_cast<Enum>(number);
  }
  fail(ErrorKind::unsupported, "it uses the {} {}, which this graphkiln lacks: install a later one", what,
       quote(name));
}

}  // namespace gk::saved
