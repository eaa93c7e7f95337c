/* The C interface of graphkiln. Names and signatures follow MIGraphX's, with graphkiln_ for migraphx_.
 *
 * Every function returns a status; after a failure, graphkiln_last_error() says what went wrong. A handle
 * received as graphkiln_X_t belongs to the caller, who ends it with graphkiln_X_destroy. A handle received as
 * const_graphkiln_X_t, an array or a string is borrowed from the object that gave it. Options may be NULL.
 * Many threads may run one program at once. */
#ifndef GRAPHKILN_GRAPHKILN_H
#define GRAPHKILN_GRAPHKILN_H

#include <graphkiln/c/argument.h>
#include <graphkiln/c/build.h>
#include <graphkiln/c/core.h>
#include <graphkiln/c/custom.h>
#include <graphkiln/c/device.h>
#include <graphkiln/c/files.h>
#include <graphkiln/c/half.h>
#include <graphkiln/c/match.h>
#include <graphkiln/c/program.h>
#include <graphkiln/c/quantize.h>
#include <graphkiln/c/read.h>
#include <graphkiln/c/shape.h>
#include <graphkiln/c/trace.h>

#endif
