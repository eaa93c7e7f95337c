#pragma once

#include <memory>

#include "runtime/target.h"

namespace gk::cpu {

std::shared_ptr<runtime::Target> make_target();

}  // namespace gk::cpu
