/* Operators of your own, and the context that they run in. See docs/custom-operators.md. */
#ifndef GRAPHKILN_C_CUSTOM_H
#define GRAPHKILN_C_CUSTOM_H

#include <graphkiln/c/program.h>

GRAPHKILN_BEGIN

/* Contexts. One is borrowed from its program, or for the length of a callback. */

typedef struct graphkiln_context* graphkiln_context_t;
typedef const struct graphkiln_context* const_graphkiln_context_t;

/* Of a compiled program. */
graphkiln_status graphkiln_program_experimental_get_context(graphkiln_context_t* out,
                                                            const_graphkiln_program_t program);
/* Whether it is a GPU's. Then so is the memory of a custom operator's inputs. */
graphkiln_status graphkiln_context_on_device(bool* out, const_graphkiln_context_t context);
/* A cudaStream_t or hipStream_t, or NULL on the host. */
graphkiln_status graphkiln_context_get_queue(void** out, const_graphkiln_context_t context);
/* Waits for all that is queued. */
graphkiln_status graphkiln_context_finish(const_graphkiln_context_t context);

/* Custom operators. */

GRAPHKILN_HANDLE(experimental_custom_op);

/* A callback gives a handle by assigning to `out`, as with graphkiln_argument_assign_to. If it fails, it may
 * say why in `message`. */
typedef graphkiln_status (*graphkiln_experimental_custom_op_compute)(graphkiln_argument_t out, void* object,
                                                                     char* message, size_t message_size,
                                                                     graphkiln_context_t context,
                                                                     graphkiln_shape_t output,
                                                                     graphkiln_arguments_t inputs);
/* It is called when the instruction is added, perhaps with dynamic shapes, and in each run with that run's.
 */
typedef graphkiln_status (*graphkiln_experimental_custom_op_compute_shape)(graphkiln_shape_t out,
                                                                           void* object, char* message,
                                                                           size_t message_size,
                                                                           graphkiln_shapes_t inputs);
/* The positions of the inputs whose memory the result may use. `*count` comes in as the room in `out`. */
typedef graphkiln_status (*graphkiln_experimental_custom_op_output_alias)(size_t* out, size_t* count,
                                                                          void* object, char* message,
                                                                          size_t message_size,
                                                                          graphkiln_shapes_t inputs);
/* Whether, on a GPU, it wants device memory. */
typedef graphkiln_status (*graphkiln_experimental_custom_op_runs_on_offload_target)(bool* out, void* object,
                                                                                    char* message,
                                                                                    size_t message_size);
typedef graphkiln_status (*graphkiln_experimental_custom_op_copy)(void** out, void* object);
typedef graphkiln_status (*graphkiln_experimental_custom_op_delete)(void* object);

/* Keeps a copy of `object` for the callbacks, or borrows it for good if `copy` is NULL. `type_name` is not
 * read. */
graphkiln_status graphkiln_experimental_custom_op_create(graphkiln_experimental_custom_op_t* out,
                                                         void* object,
                                                         graphkiln_experimental_custom_op_copy copy,
                                                         graphkiln_experimental_custom_op_delete destroy,
                                                         const char* type_name, const char* name);
graphkiln_status graphkiln_experimental_custom_op_set_compute(
    graphkiln_experimental_custom_op_t op, graphkiln_experimental_custom_op_compute callback);
graphkiln_status graphkiln_experimental_custom_op_set_compute_shape(
    graphkiln_experimental_custom_op_t op, graphkiln_experimental_custom_op_compute_shape callback);
/* These two are optional. */
graphkiln_status graphkiln_experimental_custom_op_set_output_alias(
    graphkiln_experimental_custom_op_t op, graphkiln_experimental_custom_op_output_alias callback);
graphkiln_status graphkiln_experimental_custom_op_set_runs_on_offload_target(
    graphkiln_experimental_custom_op_t op, graphkiln_experimental_custom_op_runs_on_offload_target callback);
/* Makes it an operator of this process, in place of any custom operator of its name. */
graphkiln_status graphkiln_experimental_custom_op_register(const_graphkiln_experimental_custom_op_t op);

GRAPHKILN_END

#endif
