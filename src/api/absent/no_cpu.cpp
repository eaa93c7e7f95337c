#include "base/error.h"
#include "targets/cpu/target.h"

std::shared_ptr<gk::runtime::Target> gk::cpu::make_target(const Settings& /*settings*/) {
  fail(ErrorKind::unavailable, "this build has no cpu target");
}

gk::cpu::InstructionSet gk::cpu::best_instruction_set() { return {}; }
