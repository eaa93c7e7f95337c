/* Compiling, inspecting and running programs. */
#ifndef GRAPHKILN_C_PROGRAM_H
#define GRAPHKILN_C_PROGRAM_H

#include <graphkiln/c/argument.h>

GRAPHKILN_BEGIN

GRAPHKILN_HANDLE(program);
GRAPHKILN_HANDLE(program_parameters);
GRAPHKILN_HANDLE(program_parameter_shapes);
GRAPHKILN_HANDLE(compile_options);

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
/* A Python script that builds it again, with generated values in place of large weights. */
graphkiln_status graphkiln_program_to_py(graphkiln_text_t* out, const_graphkiln_program_t program);
/* Whether both have the same inputs, instructions and literals. */
graphkiln_status graphkiln_program_equal(bool* out, const_graphkiln_program_t a, const_graphkiln_program_t b);
/* Changes nothing: the order of instructions always follows from the graph. */
graphkiln_status graphkiln_program_sort(graphkiln_program_t program);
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
/* Returns when the results are complete. Result N is written to the parameter "main:#output_N", if that is
 * given: a dense buffer that is at least as large. */
graphkiln_status graphkiln_program_run(graphkiln_arguments_t* out, const_graphkiln_program_t program,
                                       const_graphkiln_program_parameters_t parameters);

GRAPHKILN_END

#endif
