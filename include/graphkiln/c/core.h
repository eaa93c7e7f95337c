/* Statuses, errors, handles and text. */
#ifndef GRAPHKILN_C_CORE_H
#define GRAPHKILN_C_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define GRAPHKILN_BEGIN \
  extern "C" {          \
  _Pragma("GCC visibility push(default)")
#define GRAPHKILN_END           \
  _Pragma("GCC visibility pop") \
  }
#else
#define GRAPHKILN_BEGIN _Pragma("GCC visibility push(default)")
#define GRAPHKILN_END _Pragma("GCC visibility pop")
#endif

/* `assign_to` makes `output` a copy of `input`. */
#define GRAPHKILN_HANDLE(name)                                              \
  typedef struct graphkiln_##name* graphkiln_##name##_t;                    \
  typedef const struct graphkiln_##name* const_graphkiln_##name##_t;        \
  graphkiln_status graphkiln_##name##_destroy(graphkiln_##name##_t handle); \
  graphkiln_status graphkiln_##name##_assign_to(graphkiln_##name##_t output, const_graphkiln_##name##_t input)

GRAPHKILN_BEGIN

typedef enum {
  graphkiln_status_success = 0,
  graphkiln_status_bad_param = 1, /* An input, option or argument is wrong. */
  graphkiln_status_unknown_target = 3,
  graphkiln_status_unknown_error = 4, /* A bug in graphkiln. */
  graphkiln_status_io_error = 16,     /* A file is missing or cannot be read or written. */
  graphkiln_status_invalid_model = 17,
  graphkiln_status_unsupported = 18, /* The model is valid, but uses something that graphkiln lacks. */
  graphkiln_status_unavailable = 19, /* A device or library is not on this machine. */
  graphkiln_status_device_error = 20,
  graphkiln_status_out_of_memory = 21
} graphkiln_status;

GRAPHKILN_HANDLE(text);

const char* graphkiln_version(void);

/* The message of the calling thread's last failure, valid until its next. */
const char* graphkiln_last_error(void);

graphkiln_status graphkiln_text_get(const char** out, const_graphkiln_text_t text);

GRAPHKILN_END

#endif
