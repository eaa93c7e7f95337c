/* Reading ONNX and TensorFlow models. */
#ifndef GRAPHKILN_C_READ_H
#define GRAPHKILN_C_READ_H

#include <graphkiln/c/program.h>

GRAPHKILN_BEGIN

GRAPHKILN_HANDLE(onnx_options);
GRAPHKILN_HANDLE(tf_options);

/* ONNX. A dimension that the model leaves open stays open unless an option pins it. */

graphkiln_status graphkiln_onnx_options_create(graphkiln_onnx_options_t* out);
/* Pins all dimensions of an input. */
graphkiln_status graphkiln_onnx_options_set_input_parameter_shape(graphkiln_onnx_options_t options,
                                                                  const char* name, const size_t* lengths,
                                                                  size_t rank);
/* Gives typical dimensions of an input, to tune for. Other sizes still run. A range opens a dimension that
 * the model fixes. */
graphkiln_status graphkiln_onnx_options_set_dyn_input_parameter_shape(
    graphkiln_onnx_options_t options, const char* name, const_graphkiln_dynamic_dimensions_t dimensions);
/* Pins a dimension by its name in the model. */
graphkiln_status graphkiln_onnx_options_set_dim_param(graphkiln_onnx_options_t options, const char* name,
                                                      size_t value);
/* Gives it a typical size, to tune for, or pins it if `dimension` is fixed. */
graphkiln_status graphkiln_onnx_options_set_dyn_dim_param(graphkiln_onnx_options_t options, const char* name,
                                                          const_graphkiln_dynamic_dimension_t dimension);
/* The length of an input that is a sequence, whose elements become the parameters "name[0]", "name[1]" and so
 * on; or -1 for an optional input that is left empty. */
graphkiln_status graphkiln_onnx_options_set_input_length(graphkiln_onnx_options_t options, const char* name,
                                                         int64_t length);
/* Pins every dimension that is still open. */
graphkiln_status graphkiln_onnx_options_set_default_dim_value(graphkiln_onnx_options_t options, size_t value);
/* Keeps each operator that graphkiln lacks as a placeholder with the type of its first input, so that the
 * graph can be read. It cannot be run. */
graphkiln_status graphkiln_onnx_options_set_skip_unknown_operators(graphkiln_onnx_options_t options,
                                                                   bool value);
/* Gives every open dimension a typical size, or pins them if it is fixed. */
graphkiln_status graphkiln_onnx_options_set_default_dyn_dim_value(
    graphkiln_onnx_options_t options, const_graphkiln_dynamic_dimension_t dimension);
/* These three change nothing: loops run as ONNX defines, and instructions always know their nodes. */
graphkiln_status graphkiln_onnx_options_set_default_loop_iterations(graphkiln_onnx_options_t options,
                                                                    int64_t value);
graphkiln_status graphkiln_onnx_options_set_limit_loop_iterations(graphkiln_onnx_options_t options,
                                                                  int64_t value);
graphkiln_status graphkiln_onnx_options_set_use_debug_symbols(graphkiln_onnx_options_t options, bool value);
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
/* Changes nothing: each node states its layout. */
graphkiln_status graphkiln_tf_options_set_nhwc(graphkiln_tf_options_t options, bool is_nhwc);
/* Pins the first dimension of each input that leaves it open. */
graphkiln_status graphkiln_tf_options_set_default_dim_value(graphkiln_tf_options_t options, size_t value);
/* As "node" or "node:1". By default the outputs are the computed nodes that no other reads. */
graphkiln_status graphkiln_tf_options_set_output_names(graphkiln_tf_options_t options,
                                                       const char* const* names, size_t count);
graphkiln_status graphkiln_parse_tf(graphkiln_program_t* out, const char* path,
                                    const_graphkiln_tf_options_t options);
graphkiln_status graphkiln_parse_tf_buffer(graphkiln_program_t* out, const void* data, size_t size,
                                           const_graphkiln_tf_options_t options);

GRAPHKILN_END

#endif
