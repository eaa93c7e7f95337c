#include "base/error.h"
#include "targets/cpu/target.h"

std::shared_ptr<gk::runtime::Target> gk::cpu::make_target() {
  fail(ErrorKind::unavailable, "this build has no cpu target");
}
