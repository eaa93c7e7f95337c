#pragma once

#include <memory>

#include "runtime/target.h"
#include "targets/cpu/simd/simd.h"

namespace gk::cpu {

/// The defaults suit the machine. Others let one machine test every path.
struct Settings {
  InstructionSet instructions = best_instruction_set();
  /// Gives oneDNN all that it can run. Otherwise it has only what it is known or measured to be faster at.
  bool prefer_onednn = false;
};

std::shared_ptr<runtime::Target> make_target(const Settings& settings = {});

}  // namespace gk::cpu
