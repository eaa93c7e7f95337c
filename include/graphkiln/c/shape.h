/* Element types, dimensions and shapes. */
#ifndef GRAPHKILN_C_SHAPE_H
#define GRAPHKILN_C_SHAPE_H

#include <graphkiln/c/core.h>

GRAPHKILN_BEGIN

GRAPHKILN_HANDLE(optimals);
GRAPHKILN_HANDLE(dynamic_dimension);
GRAPHKILN_HANDLE(dynamic_dimensions);
GRAPHKILN_HANDLE(shape);
GRAPHKILN_HANDLE(shapes);

/* An element of under eight bits takes the low bits of one byte. */
typedef enum {
  graphkiln_shape_tuple_type, /* These two keep MIGraphX's numbering. No shape has them. */
  graphkiln_shape_fp4x2_type,
  graphkiln_shape_bool_type,
  graphkiln_shape_half_type,
  graphkiln_shape_float_type,
  graphkiln_shape_double_type,
  graphkiln_shape_uint8_type,
  graphkiln_shape_int8_type,
  graphkiln_shape_uint16_type,
  graphkiln_shape_int16_type,
  graphkiln_shape_int32_type,
  graphkiln_shape_int64_type,
  graphkiln_shape_uint32_type,
  graphkiln_shape_uint64_type,
  graphkiln_shape_fp8e4m3fnuz_type,
  graphkiln_shape_fp8e4m3fn_type,
  graphkiln_shape_fp8e5m2_type,
  graphkiln_shape_bf16_type,
  graphkiln_shape_fp8e5m2fnuz_type,
  graphkiln_shape_fp8e8m0_type,
  graphkiln_shape_fp4e2m1_type,
  graphkiln_shape_int4_type,
  graphkiln_shape_uint4_type,
  graphkiln_shape_int2_type,
  graphkiln_shape_uint2_type
} graphkiln_shape_datatype_t;

/* Dimensions that may change between runs. */

graphkiln_status graphkiln_optimals_create(graphkiln_optimals_t* out, const size_t* sizes, size_t count);
graphkiln_status graphkiln_dynamic_dimension_create_min_max(graphkiln_dynamic_dimension_t* out, size_t min,
                                                            size_t max);
graphkiln_status graphkiln_dynamic_dimension_create_min_max_optimals(graphkiln_dynamic_dimension_t* out,
                                                                     size_t min, size_t max,
                                                                     const_graphkiln_optimals_t optimals);
/* In a program that is built by hand, dimensions with one name have one size. Equality ignores names. */
graphkiln_status graphkiln_dynamic_dimension_set_name(graphkiln_dynamic_dimension_t dimension,
                                                      const char* name);
/* Empty if it has none. */
graphkiln_status graphkiln_dynamic_dimension_get_name(const char** out,
                                                      const_graphkiln_dynamic_dimension_t dimension);
graphkiln_status graphkiln_dynamic_dimension_is_fixed(bool* out,
                                                      const_graphkiln_dynamic_dimension_t dimension);
graphkiln_status graphkiln_dynamic_dimension_equal(bool* out, const_graphkiln_dynamic_dimension_t a,
                                                   const_graphkiln_dynamic_dimension_t b);
graphkiln_status graphkiln_dynamic_dimension_range(size_t* min, size_t* max,
                                                   const_graphkiln_dynamic_dimension_t dimension);
graphkiln_status graphkiln_dynamic_dimensions_create(graphkiln_dynamic_dimensions_t* out,
                                                     const const_graphkiln_dynamic_dimension_t* dimensions,
                                                     size_t count);
graphkiln_status graphkiln_dynamic_dimensions_size(size_t* out,
                                                   const_graphkiln_dynamic_dimensions_t dimensions);
graphkiln_status graphkiln_dynamic_dimensions_get(const_graphkiln_dynamic_dimension_t* out,
                                                  const_graphkiln_dynamic_dimensions_t dimensions,
                                                  size_t index);

/* Shapes. The lengths of a dynamic shape are typical ones, at which its model is legal. */

graphkiln_status graphkiln_shape_create(graphkiln_shape_t* out, graphkiln_shape_datatype_t type,
                                        const size_t* lengths, size_t rank);
graphkiln_status graphkiln_shape_create_with_strides(graphkiln_shape_t* out, graphkiln_shape_datatype_t type,
                                                     const size_t* lengths, size_t rank,
                                                     const size_t* strides, size_t stride_count);
graphkiln_status graphkiln_shape_create_scalar(graphkiln_shape_t* out, graphkiln_shape_datatype_t type);
graphkiln_status graphkiln_shape_create_dynamic(graphkiln_shape_t* out, graphkiln_shape_datatype_t type,
                                                const_graphkiln_dynamic_dimensions_t dimensions);
graphkiln_status graphkiln_shape_type(graphkiln_shape_datatype_t* out, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_shape_lengths(const size_t** out, size_t* rank, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_shape_strides(const size_t** out, size_t* rank, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_shape_dyn_dims(graphkiln_dynamic_dimensions_t* out, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_shape_ndim(size_t* out, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_shape_elements(size_t* out, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_shape_bytes(size_t* out, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_shape_standard(bool* out, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_shape_dynamic(bool* out, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_shape_equal(bool* out, const_graphkiln_shape_t a, const_graphkiln_shape_t b);
/* The offset in memory, in elements, of element number `element` in row-major order. */
graphkiln_status graphkiln_shape_index(size_t* out, const_graphkiln_shape_t shape, size_t element);
graphkiln_status graphkiln_shapes_create(graphkiln_shapes_t* out, const const_graphkiln_shape_t* shapes,
                                         size_t count);
graphkiln_status graphkiln_shapes_size(size_t* out, const_graphkiln_shapes_t shapes);
graphkiln_status graphkiln_shapes_get(const_graphkiln_shape_t* out, const_graphkiln_shapes_t shapes,
                                      size_t index);

GRAPHKILN_END

#endif
