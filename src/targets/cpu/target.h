#pragma once

#include <memory>

#include "runtime/target.h"
#include "targets/cpu/simd/simd.h"

namespace gk::cpu {

/// The defaults suit the machine. Others let one machine test every path.
struct Settings {
  InstructionSet instructions = best_instruction_set();
};

std::shared_ptr<runtime::Target> make_target(const Settings& settings = {});

}  // namespace gk::cpu
