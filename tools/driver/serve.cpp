#include <unistd.h>

#include <filesystem>
#include <string>

#include "base/error.h"
#include "commands.h"

namespace gk::driver {

void serve(char** argv) {
  // From build/bin to the environment that scripts/setup makes. An installed package's command never gets
  // here.
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  const std::string command = folder / "../../.venv/bin/graphkiln";
  if (!folder.empty()) execv(command.c_str(), argv);
  fail(ErrorKind::unavailable,
       "serving needs the Python package: pip install 'graphkiln[serve]', and use its graphkiln command");
}

}  // namespace gk::driver
