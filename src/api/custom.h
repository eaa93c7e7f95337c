// What building a program needs to know of a user's operator.
#pragma once

#include "runtime/custom.h"

namespace gk::api {

class UserOperator : public runtime::DeviceOperator {
 public:
  struct Declaration {
    ir::Type type;
    Ints writes;   ///< The operands that the result may share memory with.
    Dims defines;  ///< Sizes of the result that only a run will tell.
  };

  virtual Declaration declare(const std::vector<ir::Type>& operands) const = 0;
};

}  // namespace gk::api
