/* Saved programs and arguments. A file appears whole or not at all, and opens in every later release. */
#ifndef GRAPHKILN_C_FILES_H
#define GRAPHKILN_C_FILES_H

#include <graphkiln/c/program.h>

GRAPHKILN_BEGIN

GRAPHKILN_HANDLE(file_options);
GRAPHKILN_HANDLE(bytes);

graphkiln_status graphkiln_file_options_create(graphkiln_file_options_t* out);
/* For saving: "msgpack", the default, or "json". Loading tells them apart itself. */
graphkiln_status graphkiln_file_options_set_file_format(graphkiln_file_options_t options, const char* format);
/* For loading: the target to make a compiled program ready for, in place of the one that it was saved for. */
graphkiln_status graphkiln_file_options_set_target(graphkiln_file_options_t options,
                                                   const_graphkiln_target_t target);

graphkiln_status graphkiln_save(const_graphkiln_program_t program, const char* path,
                                const_graphkiln_file_options_t options);
/* A program that was saved compiled comes back ready to run. Where its kernels do not fit it is recompiled,
 * for the cpu if there is no GPU. The compile report then has a note, which also goes to stderr. */
graphkiln_status graphkiln_load(graphkiln_program_t* out, const char* path,
                                const_graphkiln_file_options_t options);
/* Keeps that note from stderr, for a caller who reads the report. */
graphkiln_status graphkiln_file_options_set_quiet(graphkiln_file_options_t options, bool value);

graphkiln_status graphkiln_save_buffer(graphkiln_bytes_t* out, const_graphkiln_program_t program,
                                       const_graphkiln_file_options_t options);
graphkiln_status graphkiln_bytes_get(const char** out, size_t* size, const_graphkiln_bytes_t bytes);
/* Copies the data. */
graphkiln_status graphkiln_load_buffer(graphkiln_program_t* out, const void* data, size_t size,
                                       const_graphkiln_file_options_t options);

/* An argument comes back dense, on the host. */
graphkiln_status graphkiln_argument_save(const_graphkiln_argument_t argument, const char* path);
graphkiln_status graphkiln_argument_load(graphkiln_argument_t* out, const char* path);

GRAPHKILN_END

#endif
