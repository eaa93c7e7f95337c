#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>
#include <string_view>

#include "base/error.h"
#include "commands.h"
#include "output.h"

namespace gk::driver {
namespace {

constexpr int kMismatch = 1;

/// docs/command-line.md lists these.
int exit_code(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_input: return 2;
    case ErrorKind::io: return 3;
    case ErrorKind::invalid_model: return 4;
    case ErrorKind::unsupported: return 5;
    case ErrorKind::unavailable: return 6;
    case ErrorKind::device: return 7;
    case ErrorKind::out_of_memory: return 8;
    case ErrorKind::internal: break;
  }
  return 70;
}

int complain(int code, const char* message, const char* detail = "") {
  std::fflush(stdout);
  std::fprintf(stderr, "graphkiln: error: %s%s\n", message, detail);
  return code;
}

int dispatch(const Options& options) {
  const std::string& command = options.command;
  if (command == "op" || command == "onnx" || command == "tf") {
    list_operators(options);
    return 0;
  }
  if (command == "selftest") return selftest(options) ? 0 : complain(kMismatch, "the self-test failed");
  if (options.form && options.form != Form::text && options.output_file.empty()) report_on_stderr();
  Job job(options);
  if (command == "read") read(job);
  if (command == "params") params(job);
  if (command == "compile") compile(job);
  if (command == "run") run(job);
  if (command == "time" || command == "perf") perf(job, command == "perf");
  if (command == "trace") trace(job);
  if (command == "verify" && !verify(job))
    return complain(kMismatch, "verification failed: an output does not match");
  return 0;
}

/// A reader that has left, such as `head`, is no error; a full disk is.
void finish_output() {
  if ((std::fflush(stdout) != 0 || std::ferror(stdout) != 0) && errno != EPIPE) {
    fail(ErrorKind::io, "cannot write the output: {}", std::strerror(errno));
  }
}

}  // namespace
}  // namespace gk::driver

int main(int argc, char** argv) {
  using namespace gk;
  using namespace gk::driver;
  std::signal(SIGPIPE, SIG_IGN);
  try {
    if (argc > 1 && std::string_view(argv[1]) == "serve") serve(argv);
    const std::optional<Options> options = parse_command_line(argc, argv);
    const int code = options ? dispatch(*options) : 0;
    if (code == 0) finish_output();
    return code;
  } catch (const Error& error) {
    return complain(exit_code(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return complain(exit_code(ErrorKind::out_of_memory), "out of memory");
  } catch (const std::exception& error) {
    return complain(exit_code(ErrorKind::internal), "internal error: ", error.what());
  }
}
