/* Looking at what each instruction of a run computes. */
#ifndef GRAPHKILN_C_TRACE_H
#define GRAPHKILN_C_TRACE_H

#include <graphkiln/c/program.h>

GRAPHKILN_BEGIN

/* One result of one instruction. On `cpu` and `gpu` an instruction is a fused kernel. */
GRAPHKILN_HANDLE(trace_info);

/* `info` is borrowed for the length of the call. Any status but success ends the run, which returns it. */
typedef graphkiln_status (*graphkiln_trace_callback_t)(graphkiln_trace_info_t info, void* data);

/* An empty one, to assign to. */
graphkiln_status graphkiln_trace_info_create(graphkiln_trace_info_t* out);
graphkiln_status graphkiln_trace_info_get_index(size_t* out, const_graphkiln_trace_info_t info);
graphkiln_status graphkiln_trace_info_get_name(const char** out, const_graphkiln_trace_info_t info);
/* A dense copy on the host. */
graphkiln_status graphkiln_trace_info_get_result(const_graphkiln_argument_t* out,
                                                 const_graphkiln_trace_info_t info);
/* The names of the model's nodes that the instruction came from. */
graphkiln_status graphkiln_trace_info_get_nodes_size(size_t* out, const_graphkiln_trace_info_t info);
graphkiln_status graphkiln_trace_info_get_node(const char** out, const_graphkiln_trace_info_t info,
                                               size_t index);

/* As graphkiln_program_run, but waits for each instruction and calls back with each of its results. The
 * callback must not run or change the same program. */
graphkiln_status graphkiln_program_run_trace(graphkiln_arguments_t* out, const_graphkiln_program_t program,
                                             const_graphkiln_program_parameters_t parameters,
                                             graphkiln_trace_callback_t callback, void* data);

GRAPHKILN_END

#endif
