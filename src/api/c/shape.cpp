// Shapes and their dynamic dimensions.
#include <algorithm>
#include <limits>

#include "api/c/handles.h"
#include "api/element_types.h"
#include "api/generate.h"

using namespace gk;
using namespace gk::api;

namespace {

graphkiln_dynamic_dimension make_dimension(std::size_t min, std::size_t max,
                                           std::vector<std::size_t> optimals) {
  if (min > max)
    fail(ErrorKind::invalid_input, "a dimension's minimum, {}, is above its maximum, {}", min, max);
  std::sort(optimals.begin(), optimals.end());
  return {min, max, std::move(optimals)};
}

}  // namespace

DType gk::api::to_dtype(graphkiln_shape_datatype_t type) { return type_numbered(type); }

std::int64_t gk::api::to_size(std::size_t size) {
  if (size > std::numeric_limits<std::int64_t>::max()) {
    fail(ErrorKind::invalid_input, "{} is not a valid size", static_cast<std::int64_t>(size));
  }
  return static_cast<std::int64_t>(size);
}

Ints gk::api::to_sizes(const std::size_t* sizes, std::size_t count) {
  Ints result;
  for (const std::size_t size : to_span(sizes, count)) result.push_back(to_size(size));
  return result;
}

std::size_t graphkiln_dynamic_dimension::typical() const {
  if (!optimals.empty()) return optimals.back();
  return max < Range().high ? max : std::max<std::size_t>(min, 1);
}

graphkiln_shape graphkiln_shape::dense(DType type, const Ints& lengths) {
  const Ints strides = dense_strides(lengths);
  return {type, {lengths.begin(), lengths.end()}, {strides.begin(), strides.end()}};
}

graphkiln_shape graphkiln_shape::of(const ir::Type& type, const Bindings& sizes) {
  Ints lengths;
  for (const Expr dim : type.dims) lengths.push_back(typical_size(dim, sizes));
  graphkiln_shape shape = dense(type.dtype, lengths);
  if (to_constants(type.dims)) return shape;
  for (std::size_t axis = 0; axis < lengths.size(); ++axis) {
    const Range range = type.dims[axis].range();
    auto& dimension = shape.dynamic.emplace_back();
    dimension.min = std::max<std::int64_t>(range.low, 0);
    dimension.max = std::max(range.high, lengths[axis]);
    if (dimension.min != dimension.max) dimension.optimals.push_back(lengths[axis]);
    if (type.dims[axis].kind() == Expr::Kind::symbol) dimension.name = type.dims[axis].name();
  }
  return shape;
}

std::size_t graphkiln_shape::elements() const { return element_count(sizes()); }

std::size_t graphkiln_shape::bytes() const {
  const std::size_t count = elements();
  if (count == 0) return 0;
  return element_count(Ints{to_size(offset_of(count - 1) + 1), to_size(size_of(type))});
}

bool graphkiln_shape::is_standard() const {
  std::size_t expected = 1;
  for (std::size_t axis = lengths.size(); axis-- > 0; expected *= lengths[axis]) {
    if (lengths[axis] > 1 && strides[axis] != expected) return elements() == 0;
  }
  return true;
}

std::size_t graphkiln_shape::offset_of(std::size_t element) const {
  std::size_t offset = 0;
  for (std::size_t axis = lengths.size(); axis-- > 0; element /= lengths[axis]) {
    offset += element % lengths[axis] * strides[axis];
  }
  return offset;
}

GK_DEFINE_HANDLE(optimals);
GK_DEFINE_HANDLE(dynamic_dimension);
GK_DEFINE_HANDLE(dynamic_dimensions);
GK_DEFINE_HANDLE(shape);
GK_DEFINE_HANDLE(shapes);

graphkiln_status graphkiln_optimals_create(graphkiln_optimals_t* out, const size_t* sizes, size_t count) {
  return create(out, [&] {
    const auto items = to_span(sizes, count);
    return graphkiln_optimals{{items.begin(), items.end()}};
  });
}

graphkiln_status graphkiln_dynamic_dimension_create_min_max(graphkiln_dynamic_dimension_t* out, size_t min,
                                                            size_t max) {
  return create(out, [&] { return make_dimension(min, max, {}); });
}

graphkiln_status graphkiln_dynamic_dimension_create_min_max_optimals(graphkiln_dynamic_dimension_t* out,
                                                                     size_t min, size_t max,
                                                                     const_graphkiln_optimals_t optimals) {
  return create(out, [&] { return make_dimension(min, max, deref(optimals).sizes); });
}

graphkiln_status graphkiln_dynamic_dimension_set_name(graphkiln_dynamic_dimension_t dimension,
                                                      const char* name) {
  return guard([&] { deref(dimension).name = to_text(name); });
}

graphkiln_status graphkiln_dynamic_dimension_get_name(const char** out,
                                                      const_graphkiln_dynamic_dimension_t dimension) {
  return answer(out, [&] { return deref(dimension).name.c_str(); });
}

graphkiln_status graphkiln_dynamic_dimension_is_fixed(bool* out,
                                                      const_graphkiln_dynamic_dimension_t dimension) {
  return answer(out, [&] { return deref(dimension).min == deref(dimension).max; });
}

graphkiln_status graphkiln_dynamic_dimension_equal(bool* out, const_graphkiln_dynamic_dimension_t a,
                                                   const_graphkiln_dynamic_dimension_t b) {
  return answer(out, [&] { return deref(a) == deref(b); });
}

graphkiln_status graphkiln_dynamic_dimension_range(size_t* min, size_t* max,
                                                   const_graphkiln_dynamic_dimension_t dimension) {
  return guard([&] {
    deref(min) = deref(dimension).min;
    deref(max) = deref(dimension).max;
  });
}

graphkiln_status graphkiln_dynamic_dimensions_create(graphkiln_dynamic_dimensions_t* out,
                                                     const const_graphkiln_dynamic_dimension_t* dimensions,
                                                     size_t count) {
  return create(out, [&] { return graphkiln_dynamic_dimensions{copies_of(dimensions, count)}; });
}

graphkiln_status graphkiln_dynamic_dimensions_size(size_t* out,
                                                   const_graphkiln_dynamic_dimensions_t dimensions) {
  return answer(out, [&] { return deref(dimensions).items.size(); });
}

graphkiln_status graphkiln_dynamic_dimensions_get(const_graphkiln_dynamic_dimension_t* out,
                                                  const_graphkiln_dynamic_dimensions_t dimensions,
                                                  size_t index) {
  return answer(out, [&] { return &item_at(deref(dimensions).items, index); });
}

graphkiln_status graphkiln_shape_create(graphkiln_shape_t* out, graphkiln_shape_datatype_t type,
                                        const size_t* lengths, size_t rank) {
  return create(out, [&] { return graphkiln_shape::dense(to_dtype(type), to_sizes(lengths, rank)); });
}

graphkiln_status graphkiln_shape_create_with_strides(graphkiln_shape_t* out, graphkiln_shape_datatype_t type,
                                                     const size_t* lengths, size_t rank,
                                                     const size_t* strides, size_t stride_count) {
  return create(out, [&] {
    if (stride_count != rank)
      fail(ErrorKind::invalid_input, "expected {} strides, but got {}", rank, stride_count);
    graphkiln_shape shape = graphkiln_shape::dense(to_dtype(type), to_sizes(lengths, rank));
    const Ints steps = to_sizes(strides, rank);
    shape.strides.assign(steps.begin(), steps.end());
    return shape;
  });
}

graphkiln_status graphkiln_shape_create_scalar(graphkiln_shape_t* out, graphkiln_shape_datatype_t type) {
  return graphkiln_shape_create(out, type, nullptr, 0);
}

graphkiln_status graphkiln_shape_create_dynamic(graphkiln_shape_t* out, graphkiln_shape_datatype_t type,
                                                const_graphkiln_dynamic_dimensions_t dimensions) {
  return create(out, [&] {
    Ints lengths;
    for (const auto& dimension : deref(dimensions).items) lengths.push_back(to_size(dimension.typical()));
    graphkiln_shape shape = graphkiln_shape::dense(to_dtype(type), lengths);
    shape.dynamic = dimensions->items;
    return shape;
  });
}

graphkiln_status graphkiln_shape_type(graphkiln_shape_datatype_t* out, const_graphkiln_shape_t shape) {
  return answer(out, [&] { return static_cast<graphkiln_shape_datatype_t>(number_of(deref(shape).type)); });
}

graphkiln_status graphkiln_shape_lengths(const size_t** out, size_t* rank, const_graphkiln_shape_t shape) {
  return guard([&] {
    deref(out) = deref(shape).lengths.data();
    deref(rank) = shape->lengths.size();
  });
}

graphkiln_status graphkiln_shape_strides(const size_t** out, size_t* rank, const_graphkiln_shape_t shape) {
  return guard([&] {
    deref(out) = deref(shape).strides.data();
    deref(rank) = shape->strides.size();
  });
}

graphkiln_status graphkiln_shape_dyn_dims(graphkiln_dynamic_dimensions_t* out,
                                          const_graphkiln_shape_t shape) {
  return create(out, [&] { return graphkiln_dynamic_dimensions{deref(shape).dynamic}; });
}

graphkiln_status graphkiln_shape_ndim(size_t* out, const_graphkiln_shape_t shape) {
  return answer(out, [&] { return deref(shape).lengths.size(); });
}

graphkiln_status graphkiln_shape_elements(size_t* out, const_graphkiln_shape_t shape) {
  return answer(out, [&] { return deref(shape).elements(); });
}

graphkiln_status graphkiln_shape_bytes(size_t* out, const_graphkiln_shape_t shape) {
  return answer(out, [&] { return deref(shape).bytes(); });
}

graphkiln_status graphkiln_shape_standard(bool* out, const_graphkiln_shape_t shape) {
  return answer(out, [&] { return deref(shape).is_standard(); });
}

graphkiln_status graphkiln_shape_dynamic(bool* out, const_graphkiln_shape_t shape) {
  return answer(out, [&] { return !deref(shape).dynamic.empty(); });
}

graphkiln_status graphkiln_shape_equal(bool* out, const_graphkiln_shape_t a, const_graphkiln_shape_t b) {
  return answer(out, [&] { return deref(a) == deref(b); });
}

graphkiln_status graphkiln_shape_index(size_t* out, const_graphkiln_shape_t shape, size_t element) {
  return answer(out, [&] {
    const std::size_t count = deref(shape).elements();
    if (element >= count) fail(ErrorKind::invalid_input, "there is no element {} among {}", element, count);
    return shape->offset_of(element);
  });
}

graphkiln_status graphkiln_shapes_create(graphkiln_shapes_t* out, const const_graphkiln_shape_t* shapes,
                                         size_t count) {
  return create(out, [&] { return graphkiln_shapes{copies_of(shapes, count)}; });
}

graphkiln_status graphkiln_shapes_size(size_t* out, const_graphkiln_shapes_t shapes) {
  return answer(out, [&] { return deref(shapes).items.size(); });
}

graphkiln_status graphkiln_shapes_get(const_graphkiln_shape_t* out, const_graphkiln_shapes_t shapes,
                                      size_t index) {
  return answer(out, [&] { return &item_at(deref(shapes).items, index); });
}
