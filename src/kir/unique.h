#pragma once

#include <algorithm>
#include <utility>
#include <vector>

namespace gk::kir {

/// Appends `item` unless an equal one is there, and gives its position. It is for short lists.
template <class T>
int add_once(std::vector<T>& items, T item) {
  const auto position = static_cast<int>(std::find(items.begin(), items.end(), item) - items.begin());
  if (position == std::ssize(items)) items.push_back(std::move(item));
  return position;
}

}  // namespace gk::kir
