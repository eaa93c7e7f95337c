// Element types as users number and name them.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/dtype.h"

namespace gk::api {

/// The value of graphkiln_shape_datatype_t, which is also MIGraphX's.
int number_of(DType type);

/// Each throws invalid_input if there is no such type.
DType type_numbered(std::int64_t number);
/// As "half_type" or "half".
DType type_named(std::string_view name);

}  // namespace gk::api
