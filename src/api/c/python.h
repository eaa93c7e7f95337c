// What only the Python package calls. It is no part of the public interface, and changes with the package.
#pragma once

#include <graphkiln/graphkiln.h>

GRAPHKILN_BEGIN

/// As graphkiln_program_run, in one call, since calls through ctypes are dear. `results` receives a handle of
/// the caller's for each of the program's outputs.
graphkiln_status graphkiln_private_run(graphkiln_argument_t* results, size_t result_count,
                                       const_graphkiln_program_t program, const char* const* names,
                                       const const_graphkiln_argument_t* arguments, size_t count);
/// The same without waiting. It uses `*stream`, or graphkiln's own if that pointer is null.
graphkiln_status graphkiln_private_run_async(graphkiln_argument_t* results, size_t result_count,
                                             const_graphkiln_program_t program, const char* const* names,
                                             const const_graphkiln_argument_t* arguments, size_t count,
                                             void* const* stream);
/// The destructor for a capsule that holds a DLPack tensor.
void graphkiln_private_destroy_capsule(void* capsule);
/// The bf_getbuffer slot for an object with a method __buffer__.
int graphkiln_private_get_buffer(void* exporter, void* view, int flags);

GRAPHKILN_END
