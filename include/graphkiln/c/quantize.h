/* 8-bit layers and 4-bit weights. See docs/quantization.md. */
#ifndef GRAPHKILN_C_QUANTIZE_H
#define GRAPHKILN_C_QUANTIZE_H

#include <graphkiln/c/program.h>

GRAPHKILN_BEGIN

/* Each function that quantizes runs the calibration data on `target`, and leaves the program as it was if it
 * fails. add_calibration_data copies one set of inputs; sets may differ in shape. An operator's name is "dot"
 * or "convolution", and with none both are quantized. An error budget is the relative RMS error that no
 * output may exceed on the calibration data: the most sensitive layers stay wide until it is met. */

GRAPHKILN_HANDLE(quantize_int8_options);
GRAPHKILN_HANDLE(quantize_fp8_options);
GRAPHKILN_HANDLE(quantize_int4_options);

graphkiln_status graphkiln_quantize_int8_options_create(graphkiln_quantize_int8_options_t* out);
graphkiln_status graphkiln_quantize_int8_options_add_op_name(graphkiln_quantize_int8_options_t options,
                                                             const char* name);
graphkiln_status graphkiln_quantize_int8_options_add_calibration_data(
    graphkiln_quantize_int8_options_t options, const_graphkiln_program_parameters_t data);
graphkiln_status graphkiln_quantize_int8_options_set_error_budget(graphkiln_quantize_int8_options_t options,
                                                                  double budget);
graphkiln_status graphkiln_quantize_int8(graphkiln_program_t program, const_graphkiln_target_t target,
                                         const_graphkiln_quantize_int8_options_t options);

graphkiln_status graphkiln_quantize_fp8_options_create(graphkiln_quantize_fp8_options_t* out);
graphkiln_status graphkiln_quantize_fp8_options_add_op_name(graphkiln_quantize_fp8_options_t options,
                                                            const char* name);
graphkiln_status graphkiln_quantize_fp8_options_add_calibration_data(
    graphkiln_quantize_fp8_options_t options, const_graphkiln_program_parameters_t data);
graphkiln_status graphkiln_quantize_fp8_options_set_error_budget(graphkiln_quantize_fp8_options_t options,
                                                                 double budget);
graphkiln_status graphkiln_quantize_fp8(graphkiln_program_t program, const_graphkiln_target_t target,
                                        const_graphkiln_quantize_fp8_options_t options);

/* Only an error budget needs calibration data and a target, which may otherwise be NULL. */
graphkiln_status graphkiln_quantize_int4_options_create(graphkiln_quantize_int4_options_t* out);
graphkiln_status graphkiln_quantize_int4_options_set_group_size(graphkiln_quantize_int4_options_t options,
                                                                size_t rows);
graphkiln_status graphkiln_quantize_int4_options_add_calibration_data(
    graphkiln_quantize_int4_options_t options, const_graphkiln_program_parameters_t data);
graphkiln_status graphkiln_quantize_int4_options_set_error_budget(graphkiln_quantize_int4_options_t options,
                                                                  double budget);
graphkiln_status graphkiln_quantize_int4_weights(graphkiln_program_t program, const_graphkiln_target_t target,
                                                 const_graphkiln_quantize_int4_options_t options);

/* A JSON object about the latest of those calls: each layer's precision and error, the error of the outputs,
 * and warnings. */
graphkiln_status graphkiln_program_get_quantization_report(graphkiln_text_t* out,
                                                           const_graphkiln_program_t program);

/* Makes each fp8 input and output fp32, and converts inside the program. */
graphkiln_status graphkiln_autocast_fp8(graphkiln_program_t program);

GRAPHKILN_END

#endif
