/* graphkiln's C interface under MIGraphX's names. */
#ifndef GRAPHKILN_MIGRAPHX_H
#define GRAPHKILN_MIGRAPHX_H

#include <graphkiln/graphkiln.h>
#include <migraphx/names.h>
#include <stdlib.h>

#define MIGRAPHX_C_EXPORT __attribute__((visibility("default")))

#endif
