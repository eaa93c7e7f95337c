#include "saved/item.h"

namespace gk::saved {
namespace {

template <class T>
const T& expect(const Item::Value& value, const char* what) {
  const T* held = std::get_if<T>(&value);
  if (held == nullptr) reject("something else stands where {} should", what);
  return *held;
}

}  // namespace

Item::Item(std::int64_t integer) : value_(integer) {}
Item::Item(std::string text) : value_(std::move(text)) {}
Item::Item(List list) : value_(std::move(list)) {}
Item::Item(Map map) : value_(std::move(map)) {}
Item::Item(const Item& other) = default;
Item::Item(Item&& other) noexcept = default;
Item& Item::operator=(const Item& other) = default;
Item& Item::operator=(Item&& other) noexcept = default;
Item::~Item() = default;

std::int64_t Item::integer() const { return expect<std::int64_t>(value_, "an integer"); }
const std::string& Item::text() const { return expect<std::string>(value_, "text"); }
const Item::List& Item::list() const { return expect<List>(value_, "a list"); }
const Item::Map& Item::map() const { return expect<Map>(value_, "a map"); }

std::size_t Item::index(std::size_t count) const {
  if (integer() < 0 || integer() >= count) reject("it refers to item {} of {}", integer(), count);
  return integer();
}

const Item* Item::find(std::string_view name) const {
  for (const auto& [key, item] : map()) {
    if (key == name) return &item;
  }
  return nullptr;
}

const Item& Item::operator[](std::string_view name) const {
  const Item* item = find(name);
  if (item == nullptr) reject("the field {} is missing", quote(name));
  return *item;
}

const Item::List& Item::list_at(std::string_view name) const {
  static const List kEmpty;
  const Item* item = find(name);
  return item != nullptr ? item->list() : kEmpty;
}

void Item::add(std::string name, Item item) {
  std::get<Map>(value_).emplace_back(std::move(name), std::move(item));
}

std::vector<std::int64_t> to_integers(const Item& list) {
  std::vector<std::int64_t> integers;
  for (const Item& item : list.list()) integers.push_back(item.integer());
  return integers;
}

std::vector<std::string> to_texts(const Item& list) {
  std::vector<std::string> texts;
  for (const Item& item : list.list()) texts.push_back(item.text());
  return texts;
}

}  // namespace gk::saved
