/* The release of MIGraphX whose interface graphkiln keeps. */
#ifndef GRAPHKILN_MIGRAPHX_VERSION_H
#define GRAPHKILN_MIGRAPHX_VERSION_H

#define MIGRAPHX_VERSION_MAJOR 2
#define MIGRAPHX_VERSION_MINOR 16
#define MIGRAPHX_VERSION_PATCH 0
#define MIGRAPHX_VERSION_TWEAK "graphkiln"

#endif
