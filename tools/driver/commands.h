#pragma once

#include "job.h"

namespace gk::driver {

void read(Job& job);
void params(Job& job);
void compile(Job& job);
void run(Job& job);
/// `time` is `perf` without the table of kernels.
void perf(Job& job, bool with_kernels);
/// Returns whether every output agrees.
bool verify(Job& job);

}  // namespace gk::driver
