/* The C interface of graphkiln. Names and signatures follow MIGraphX's, with graphkiln_ for migraphx_.
 *
 * Every function returns a status; after a failure, graphkiln_last_error() says what went wrong. A handle
 * received as graphkiln_X_t belongs to the caller, who ends it with graphkiln_X_destroy. A handle received as
 * const_graphkiln_X_t, an array or a string is borrowed from the object that gave it. Options may be NULL.
 * Many threads may run one program at once. */
#ifndef GRAPHKILN_GRAPHKILN_H
#define GRAPHKILN_GRAPHKILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef enum {
  graphkiln_status_success = 0,
  graphkiln_status_bad_param = 1, /* An input, option or argument is wrong. */
  graphkiln_status_unknown_target = 3,
  graphkiln_status_unknown_error = 4, /* A bug in graphkiln. */
  graphkiln_status_io_error = 16,     /* A file is missing or cannot be read or written. */
  graphkiln_status_invalid_model = 17,
  graphkiln_status_unsupported = 18, /* The model is valid, but uses something that graphkiln lacks. */
  graphkiln_status_unavailable = 19, /* A device or library is not on this machine. */
  graphkiln_status_device_error = 20,
  graphkiln_status_out_of_memory = 21
} graphkiln_status;

/* An element of under eight bits takes the low bits of one byte. */
typedef enum {
  graphkiln_shape_bool_type = 2,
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

#define GRAPHKILN_HANDLE(name)                                       \
  typedef struct graphkiln_##name* graphkiln_##name##_t;             \
  typedef const struct graphkiln_##name* const_graphkiln_##name##_t; \
  graphkiln_status graphkiln_##name##_destroy(graphkiln_##name##_t handle)

GRAPHKILN_HANDLE(optimals);
GRAPHKILN_HANDLE(dynamic_dimension);
GRAPHKILN_HANDLE(dynamic_dimensions);
GRAPHKILN_HANDLE(shape);
GRAPHKILN_HANDLE(shapes);
GRAPHKILN_HANDLE(argument);
GRAPHKILN_HANDLE(arguments);
GRAPHKILN_HANDLE(target);
GRAPHKILN_HANDLE(program);
GRAPHKILN_HANDLE(program_parameters);
GRAPHKILN_HANDLE(program_parameter_shapes);
GRAPHKILN_HANDLE(onnx_options);
GRAPHKILN_HANDLE(tf_options);
GRAPHKILN_HANDLE(compile_options);
GRAPHKILN_HANDLE(text);

#undef GRAPHKILN_HANDLE

const char* graphkiln_version(void);

/* The message of the calling thread's last failure, valid until its next. */
const char* graphkiln_last_error(void);

graphkiln_status graphkiln_text_get(const char** out, const_graphkiln_text_t text);

/* Dimensions that may change between runs. */

graphkiln_status graphkiln_optimals_create(graphkiln_optimals_t* out, const size_t* sizes, size_t count);
graphkiln_status graphkiln_dynamic_dimension_create_min_max(graphkiln_dynamic_dimension_t* out, size_t min,
                                                            size_t max);
graphkiln_status graphkiln_dynamic_dimension_create_min_max_optimals(graphkiln_dynamic_dimension_t* out,
                                                                     size_t min, size_t max,
                                                                     const_graphkiln_optimals_t optimals);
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
graphkiln_status graphkiln_shapes_size(size_t* out, const_graphkiln_shapes_t shapes);
graphkiln_status graphkiln_shapes_get(const_graphkiln_shape_t* out, const_graphkiln_shapes_t shapes,
                                      size_t index);

/* Arguments: a shape and a buffer. */

/* Borrows `buffer`. A `gpu` program compiled without offload_copy takes it for device memory. */
graphkiln_status graphkiln_argument_create(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                           void* buffer);
/* Borrows `buffer`, which is host memory whatever the program. */
graphkiln_status graphkiln_argument_create_on_host(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                                   void* buffer);
/* Allocates zeroed host memory. */
graphkiln_status graphkiln_argument_create_empty(graphkiln_argument_t* out, const_graphkiln_shape_t shape);
/* Seeded values: floats in [-1, 1), any byte, and 0 or 1 for wider integers. */
graphkiln_status graphkiln_argument_generate(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                             size_t seed);
/* Another handle to the same buffer, which lives as long as either does. */
graphkiln_status graphkiln_argument_share(graphkiln_argument_t* out, const_graphkiln_argument_t argument);
graphkiln_status graphkiln_argument_shape(const_graphkiln_shape_t* out, const_graphkiln_argument_t argument);
graphkiln_status graphkiln_argument_buffer(char** out, const_graphkiln_argument_t argument);
graphkiln_status graphkiln_argument_on_device(bool* out, const_graphkiln_argument_t argument);
graphkiln_status graphkiln_argument_equal(bool* out, const_graphkiln_argument_t a,
                                          const_graphkiln_argument_t b);
graphkiln_status graphkiln_arguments_size(size_t* out, const_graphkiln_arguments_t arguments);
graphkiln_status graphkiln_arguments_get(const_graphkiln_argument_t* out,
                                         const_graphkiln_arguments_t arguments, size_t index);

/* Targets and device memory. */

/* "gpu", "cpu" or "ref". */
graphkiln_status graphkiln_target_create(graphkiln_target_t* out, const char* name);
/* For a GPU architecture such as "sm_90a": compiling needs no device. */
graphkiln_status graphkiln_target_create_for_architecture(graphkiln_target_t* out, const char* name,
                                                          const char* architecture);
graphkiln_status graphkiln_allocate_gpu(graphkiln_argument_t* out, const_graphkiln_shape_t shape);
graphkiln_status graphkiln_to_gpu(graphkiln_argument_t* out, const_graphkiln_argument_t argument);
graphkiln_status graphkiln_from_gpu(graphkiln_argument_t* out, const_graphkiln_argument_t argument);
graphkiln_status graphkiln_gpu_sync(void);

/* Reading models. A dimension that the model leaves open stays open unless an option pins it. */

graphkiln_status graphkiln_onnx_options_create(graphkiln_onnx_options_t* out);
/* Pins all dimensions of an input. */
graphkiln_status graphkiln_onnx_options_set_input_parameter_shape(graphkiln_onnx_options_t options,
                                                                  const char* name, const size_t* lengths,
                                                                  size_t rank);
/* Gives typical dimensions of an input, to tune for. Other sizes still run. */
graphkiln_status graphkiln_onnx_options_set_dyn_input_parameter_shape(
    graphkiln_onnx_options_t options, const char* name, const_graphkiln_dynamic_dimensions_t dimensions);
/* Pins a dimension by its name in the model. */
graphkiln_status graphkiln_onnx_options_set_dim_param(graphkiln_onnx_options_t options, const char* name,
                                                      size_t value);
/* The length of an input that is a sequence, whose elements become the parameters "name[0]", "name[1]" and so
 * on; or -1 for an optional input that is left empty. */
graphkiln_status graphkiln_onnx_options_set_input_length(graphkiln_onnx_options_t options, const char* name,
                                                         int64_t length);
/* Pins every dimension that is still open. */
graphkiln_status graphkiln_onnx_options_set_default_dim_value(graphkiln_onnx_options_t options, size_t value);
/* The folder of the side files of a model in memory. */
graphkiln_status graphkiln_onnx_options_set_external_data_path(graphkiln_onnx_options_t options,
                                                               const char* folder);
graphkiln_status graphkiln_parse_onnx(graphkiln_program_t* out, const char* path,
                                      const_graphkiln_onnx_options_t options);
graphkiln_status graphkiln_parse_onnx_buffer(graphkiln_program_t* out, const void* data, size_t size,
                                             const_graphkiln_onnx_options_t options);
graphkiln_status graphkiln_get_onnx_operators_size(size_t* out);
graphkiln_status graphkiln_get_onnx_operator_name_at_index(char** out, size_t index);

/* Frozen TensorFlow graphs. Inputs and outputs keep the graph's own layout. */

graphkiln_status graphkiln_tf_options_create(graphkiln_tf_options_t* out);
graphkiln_status graphkiln_tf_options_set_input_parameter_shape(graphkiln_tf_options_t options,
                                                                const char* name, const size_t* lengths,
                                                                size_t rank);
/* Pins the first dimension of each input that leaves it open. */
graphkiln_status graphkiln_tf_options_set_default_dim_value(graphkiln_tf_options_t options, size_t value);
/* As "node" or "node:1". By default the outputs are the computed nodes that no other reads. */
graphkiln_status graphkiln_tf_options_set_output_names(graphkiln_tf_options_t options,
                                                       const char* const* names, size_t count);
graphkiln_status graphkiln_parse_tf(graphkiln_program_t* out, const char* path,
                                    const_graphkiln_tf_options_t options);

/* Half precision, as a storage format. Ranges are measured on the samples, if any, and what would overflow
 * stays wide. */

graphkiln_status graphkiln_quantize_fp16(graphkiln_program_t program);
graphkiln_status graphkiln_quantize_bf16(graphkiln_program_t program);
graphkiln_status graphkiln_quantize_with_samples(graphkiln_program_t program, graphkiln_shape_datatype_t half,
                                                 const const_graphkiln_program_parameters_t* samples,
                                                 size_t count);

/* Compiling. */

graphkiln_status graphkiln_compile_options_create(graphkiln_compile_options_t* out);
/* By default it is off for `gpu` and on for `cpu`. When it is off, the results of a `gpu` program stay on the
 * device, and on either a key/value cache that is passed back grows in place, with strides of its own. */
graphkiln_status graphkiln_compile_options_set_offload_copy(graphkiln_compile_options_t options, bool value);
graphkiln_status graphkiln_compile_options_set_fast_math(graphkiln_compile_options_t options, bool value);
graphkiln_status graphkiln_compile_options_set_exhaustive_tune_flag(graphkiln_compile_options_t options,
                                                                    bool value);
graphkiln_status graphkiln_program_compile(graphkiln_program_t program, const_graphkiln_target_t target,
                                           const_graphkiln_compile_options_t options);
graphkiln_status graphkiln_program_is_compiled(bool* out, const_graphkiln_program_t program);
/* A JSON object: kernel counts, a note for each slow path, and the seconds that each stage took. */
graphkiln_status graphkiln_program_get_compile_report(graphkiln_text_t* out,
                                                      const_graphkiln_program_t program);

/* Inspecting. */

graphkiln_status graphkiln_program_print(const_graphkiln_program_t program);
graphkiln_status graphkiln_program_to_text(graphkiln_text_t* out, const_graphkiln_program_t program);
graphkiln_status graphkiln_program_get_parameter_shapes(graphkiln_program_parameter_shapes_t* out,
                                                        const_graphkiln_program_t program);
graphkiln_status graphkiln_program_parameter_shapes_size(size_t* out,
                                                         const_graphkiln_program_parameter_shapes_t shapes);
/* Fills an array of that size, in the model's order. */
graphkiln_status graphkiln_program_parameter_shapes_names(const char** out,
                                                          const_graphkiln_program_parameter_shapes_t shapes);
graphkiln_status graphkiln_program_parameter_shapes_get(const_graphkiln_shape_t* out,
                                                        const_graphkiln_program_parameter_shapes_t shapes,
                                                        const char* name);
graphkiln_status graphkiln_program_get_output_shapes(graphkiln_shapes_t* out,
                                                     const_graphkiln_program_t program);
graphkiln_status graphkiln_program_get_output_name(graphkiln_text_t* out, const_graphkiln_program_t program,
                                                   size_t index);

/* Running. */

/* Inputs that the model accepts, in its order: typical sizes, indices in range, masks of ones. */
graphkiln_status graphkiln_program_generate_inputs(graphkiln_arguments_t* out,
                                                   const_graphkiln_program_t program, size_t seed);
graphkiln_status graphkiln_program_parameters_create(graphkiln_program_parameters_t* out);
graphkiln_status graphkiln_program_parameters_add(graphkiln_program_parameters_t parameters, const char* name,
                                                  const_graphkiln_argument_t argument);
/* Returns when the results are complete. On the `gpu` without offload_copy, result N is also written to the
 * parameter "main:#output_N", if that is given. */
graphkiln_status graphkiln_program_run(graphkiln_arguments_t* out, const_graphkiln_program_t program,
                                       const_graphkiln_program_parameters_t parameters);

/* The same in one call, for bindings whose calls are dear. `results` receives a handle of the caller's for
 * each of the program's outputs. */
graphkiln_status graphkiln_program_run_arrays(graphkiln_argument_t* results, size_t result_count,
                                              const_graphkiln_program_t program, const char* const* names,
                                              const const_graphkiln_argument_t* arguments, size_t count);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
