// Dimensions and shapes.
#pragma once

#include <graphkiln/cpp/list.hpp>

#include <initializer_list>

namespace graphkiln {

struct optimals : GRAPHKILN_HANDLE_BASE(optimals) {
  using handle::handle;
  optimals(std::initializer_list<std::size_t> sizes)
      : handle(detail::ask(graphkiln_optimals_create, sizes.begin(), sizes.size())) {}
};

struct dynamic_dimension : GRAPHKILN_HANDLE_BASE(dynamic_dimension) {
  using handle::handle;
  /// In a program that is built by hand, dimensions with one name have one size.
  dynamic_dimension(std::size_t min, std::size_t max,
                    const optimals& typical = std::initializer_list<std::size_t>(), const char* name = "")
      : handle(detail::ask(graphkiln_dynamic_dimension_create_min_max_optimals, min, max,
                           typical.get_handle_ptr())) {
    detail::check(graphkiln_dynamic_dimension_set_name(get_handle_ptr(), name));
  }

  bool is_fixed() const { return detail::ask(graphkiln_dynamic_dimension_is_fixed, get_handle_ptr()); }
  bool operator==(const dynamic_dimension& other) const {
    return detail::ask(graphkiln_dynamic_dimension_equal, get_handle_ptr(), other.get_handle_ptr());
  }
  bool operator!=(const dynamic_dimension& other) const { return !(*this == other); }
};

using dynamic_dimensions = GRAPHKILN_LIST(dynamic_dimension, dynamic_dimensions);

/// The lengths of a dynamic shape are typical ones, at which its model is legal.
struct shape : GRAPHKILN_HANDLE_BASE(shape) {
  using sizes = std::vector<std::size_t>;

  using handle::handle;
  shape() = default;
  /// Both borrow.
  explicit shape(const graphkiln_shape* pointer) : handle(pointer, borrow()) {}
  explicit shape(graphkiln_shape* pointer) : handle(pointer, borrow()) {}
  shape(graphkiln_shape_datatype_t type, const sizes& lengths = {})  // NOLINT(google-explicit-constructor)
      : handle(detail::ask(graphkiln_shape_create, type, lengths.data(), lengths.size())) {}
  shape(graphkiln_shape_datatype_t type, std::initializer_list<std::size_t> lengths)
      : shape(type, sizes(lengths)) {}
  shape(graphkiln_shape_datatype_t type, const sizes& lengths, const sizes& strides)
      : handle(detail::ask(graphkiln_shape_create_with_strides, type, lengths.data(), lengths.size(),
                           strides.data(), strides.size())) {}
  shape(graphkiln_shape_datatype_t type, const dynamic_dimensions& dimensions)
      : handle(detail::ask(graphkiln_shape_create_dynamic, type, dimensions.get_handle_ptr())) {}

  graphkiln_shape_datatype_t type() const { return detail::ask(graphkiln_shape_type, get_handle_ptr()); }
  sizes lengths() const { return read(graphkiln_shape_lengths); }
  sizes strides() const { return read(graphkiln_shape_strides); }
  dynamic_dimensions dyn_dims() const {
    return {detail::ask(graphkiln_shape_dyn_dims, get_handle_ptr()), own()};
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

using shapes = GRAPHKILN_LIST(shape, shapes);

}  // namespace graphkiln
