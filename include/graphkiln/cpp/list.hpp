// The lists of the C interface, as vectors.
#pragma once

#include <graphkiln/cpp/core.hpp>
#include <type_traits>

namespace graphkiln {
namespace detail {

template <class Item, class Element, class List,
          graphkiln_status (*create)(List**, const Element* const*, std::size_t),
          graphkiln_status (*destroy)(List*), graphkiln_status (*count)(std::size_t*, const List*),
          graphkiln_status (*get)(const Element**, const List*, std::size_t)>
class list : public std::vector<Item> {
 public:
  using std::vector<Item>::vector;
  list() = default;
  // NOLINTNEXTLINE(google-explicit-constructor)
  list(std::vector<Item> items) : std::vector<Item>(std::move(items)) {}
  template <class First, class... Rest, class = std::enable_if_t<std::is_same<First, Item>::value>>
  // NOLINTNEXTLINE(google-explicit-constructor)
  list(const First& first, const Rest&... rest) : std::vector<Item>{first, rest...} {}
  /// Each item keeps the C list alive.
  list(List* pointer, own) { take(pointer, std::shared_ptr<List>(pointer, destroy)); }
  list(const List* pointer, borrow) { take(pointer, nullptr); }

  /// A C list of the items, which lasts until the next call.
  List* get_handle_ptr() const {
    std::vector<const Element*> pointers;
    for (const Item& item : *this) pointers.push_back(item.get_handle_ptr());
    lent_.reset(ask(create, pointers.data(), pointers.size()), destroy);
    return lent_.get();
  }

 private:
  void take(const List* pointer, const std::shared_ptr<void>& owner) {
    for (std::size_t i = 0, size = ask(count, pointer); i < size; ++i)
      this->emplace_back(ask(get, pointer, i), owner);
  }

  mutable std::shared_ptr<List> lent_;
};

#define GRAPHKILN_LIST(item, name)                                                               \
  ::graphkiln::detail::list<item, graphkiln_##item, graphkiln_##name, graphkiln_##name##_create, \
                            graphkiln_##name##_destroy, graphkiln_##name##_size, graphkiln_##name##_get>

}  // namespace detail
}  // namespace graphkiln
