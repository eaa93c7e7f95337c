/* Half precision, as a storage format. */
#ifndef GRAPHKILN_C_HALF_H
#define GRAPHKILN_C_HALF_H

#include <graphkiln/c/program.h>

GRAPHKILN_BEGIN

/* Ranges are measured on the samples, if any, and what would overflow
 * stays wide. */

graphkiln_status graphkiln_quantize_fp16(graphkiln_program_t program);
graphkiln_status graphkiln_quantize_bf16(graphkiln_program_t program);
graphkiln_status graphkiln_quantize_with_samples(graphkiln_program_t program, graphkiln_shape_datatype_t half,
                                                 const const_graphkiln_program_parameters_t* samples,
                                                 size_t count);

GRAPHKILN_END

#endif
