// graphkiln's C++ interface under MIGraphX's names.
#pragma once

#include <migraphx/migraphx.h>

#include <graphkiln/graphkiln.hpp>

// Programs written for MIGraphX get these from its header.
#include <algorithm>
#include <array>
#include <cassert>
#include <cstring>
#include <iostream>
#include <numeric>

// Not an alias, since programs add their own names to it.
namespace migraphx {
using namespace graphkiln;
namespace api = graphkiln;
}  // namespace migraphx
