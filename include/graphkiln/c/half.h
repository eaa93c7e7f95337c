/* Half precision, as a storage format. */
#ifndef GRAPHKILN_C_HALF_H
#define GRAPHKILN_C_HALF_H

#include <graphkiln/c/program.h>

GRAPHKILN_BEGIN

graphkiln_status graphkiln_quantize_fp16(graphkiln_program_t program);
graphkiln_status graphkiln_quantize_bf16(graphkiln_program_t program);

/* With names such as "dot", "convolution" or "add", only those operators are narrowed. */
GRAPHKILN_HANDLE(quantize_op_names);
graphkiln_status graphkiln_quantize_op_names_create(graphkiln_quantize_op_names_t* out);
graphkiln_status graphkiln_quantize_op_names_add(graphkiln_quantize_op_names_t names, const char* name);
graphkiln_status graphkiln_quantize_fp16_with_op_names(graphkiln_program_t program,
                                                       const_graphkiln_quantize_op_names_t names);
graphkiln_status graphkiln_quantize_bf16_with_op_names(graphkiln_program_t program,
                                                       const_graphkiln_quantize_op_names_t names);

/* The general form. `half` is half_type or bf16_type, and `names` may be NULL. Ranges are measured on the
 * samples, if any, and what would overflow stays wide. */
graphkiln_status graphkiln_quantize_half(graphkiln_program_t program, graphkiln_shape_datatype_t half,
                                         const_graphkiln_quantize_op_names_t names,
                                         const const_graphkiln_program_parameters_t* samples, size_t count);

GRAPHKILN_END

#endif
