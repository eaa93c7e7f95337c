/* Arguments, targets and device memory. */
#ifndef GRAPHKILN_C_ARGUMENT_H
#define GRAPHKILN_C_ARGUMENT_H

#include <graphkiln/c/shape.h>

GRAPHKILN_BEGIN

GRAPHKILN_HANDLE(argument);
GRAPHKILN_HANDLE(arguments);
GRAPHKILN_HANDLE(target);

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
graphkiln_status graphkiln_arguments_create(graphkiln_arguments_t* out,
                                            const const_graphkiln_argument_t* arguments, size_t count);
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

GRAPHKILN_END

#endif
