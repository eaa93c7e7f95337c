#pragma once

#include "job.h"

namespace gk::driver {

/// `op`, `onnx` and `tf`.
void list_operators(const Options& options);
void read(Job& job);
void params(Job& job);
void compile(Job& job);
void run(Job& job);
/// `time` is `perf` without the table of kernels.
void perf(Job& job, bool with_kernels);
void trace(Job& job);
/// Returns whether every output agrees.
bool verify(Job& job);
/// Returns whether every family of kernels agrees with the reference.
bool selftest(const Options& options);
/// Replaces this process by the Python package's command, with the same arguments.
[[noreturn]] void serve(char** argv);

}  // namespace gk::driver
