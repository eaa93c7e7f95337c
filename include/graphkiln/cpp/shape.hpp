// Dimensions and shapes.
#pragma once

#include <graphkiln/cpp/core.hpp>

#include <initializer_list>

namespace graphkiln {

struct optimals : GRAPHKILN_HANDLE_BASE(optimals) {
  optimals(std::initializer_list<std::size_t> sizes)
      : handle(detail::ask(graphkiln_optimals_create, sizes.begin(), sizes.size())) {}
};

struct dynamic_dimension : GRAPHKILN_HANDLE_BASE(dynamic_dimension) {
  using handle::handle;
  dynamic_dimension(std::size_t min, std::size_t max,
                    const optimals& typical = std::initializer_list<std::size_t>())
      : handle(detail::ask(graphkiln_dynamic_dimension_create_min_max_optimals, min, max,
                           typical.get_handle_ptr())) {}

  bool is_fixed() const { return detail::ask(graphkiln_dynamic_dimension_is_fixed, get_handle_ptr()); }
  bool operator==(const dynamic_dimension& other) const {
    return detail::ask(graphkiln_dynamic_dimension_equal, get_handle_ptr(), other.get_handle_ptr());
  }
  bool operator!=(const dynamic_dimension& other) const { return !(*this == other); }
};

using dynamic_dimensions = std::vector<dynamic_dimension>;

namespace detail {

inline auto to_handle(const dynamic_dimensions& dimensions) {
  std::vector<const_graphkiln_dynamic_dimension_t> pointers;
  for (const dynamic_dimension& dimension : dimensions) pointers.push_back(dimension.get_handle_ptr());
  return GRAPHKILN_HANDLE_BASE(dynamic_dimensions)(
      ask(graphkiln_dynamic_dimensions_create, pointers.data(), pointers.size()));
}

}  // namespace detail

/// The lengths of a dynamic shape are typical ones, at which its model is legal.
struct shape : GRAPHKILN_HANDLE_BASE(shape) {
  using sizes = std::vector<std::size_t>;

  using handle::handle;
  explicit shape(graphkiln_shape_datatype_t type, const sizes& lengths = {})
      : handle(detail::ask(graphkiln_shape_create, type, lengths.data(), lengths.size())) {}
  shape(graphkiln_shape_datatype_t type, std::initializer_list<std::size_t> lengths)
      : shape(type, sizes(lengths)) {}
  shape(graphkiln_shape_datatype_t type, const sizes& lengths, const sizes& strides)
      : handle(detail::ask(graphkiln_shape_create_with_strides, type, lengths.data(), lengths.size(),
                           strides.data(), strides.size())) {}
  shape(graphkiln_shape_datatype_t type, const dynamic_dimensions& dimensions)
      : handle(detail::ask(graphkiln_shape_create_dynamic, type,
                           detail::to_handle(dimensions).get_handle_ptr())) {}

  graphkiln_shape_datatype_t type() const { return detail::ask(graphkiln_shape_type, get_handle_ptr()); }
  sizes lengths() const { return read(graphkiln_shape_lengths); }
  sizes strides() const { return read(graphkiln_shape_strides); }
  dynamic_dimensions dyn_dims() const {
    return detail::items<dynamic_dimension>(
        detail::ask(graphkiln_shape_dyn_dims, get_handle_ptr()), graphkiln_dynamic_dimensions_destroy,
        graphkiln_dynamic_dimensions_size, graphkiln_dynamic_dimensions_get);
  }
  std::size_t ndim() const { return detail::ask(graphkiln_shape_ndim, get_handle_ptr()); }
  std::size_t elements() const { return detail::ask(graphkiln_shape_elements, get_handle_ptr()); }
  std::size_t bytes() const { return detail::ask(graphkiln_shape_bytes, get_handle_ptr()); }
  bool standard() const { return detail::ask(graphkiln_shape_standard, get_handle_ptr()); }
  bool dynamic() const { return detail::ask(graphkiln_shape_dynamic, get_handle_ptr()); }
  std::size_t index(std::size_t element) const {
    return detail::ask(graphkiln_shape_index, get_handle_ptr(), element);
  }
  bool operator==(const shape& other) const {
    return detail::ask(graphkiln_shape_equal, get_handle_ptr(), other.get_handle_ptr());
  }
  bool operator!=(const shape& other) const { return !(*this == other); }

 private:
  sizes read(decltype(graphkiln_shape_lengths)* function) const {
    const std::size_t* first = nullptr;
    std::size_t count = 0;
    detail::check(function(&first, &count, get_handle_ptr()));
    return {first, first + count};
  }
};

using shapes = std::vector<shape>;

}  // namespace graphkiln
