#include "base/error.h"
#include "targets/cuda/target.h"

std::string gk::cuda::why_unavailable() { return "this build has no gpu target"; }

std::shared_ptr<gk::runtime::Target> gk::cuda::make_target(const std::string& /*architecture*/) {
  throw_error(ErrorKind::unavailable, why_unavailable());
}
