// All that a saved program holds.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/module.h"
#include "runtime/kernel_archive.h"
#include "saved/container.h"

namespace gk::saved {

/// How a program was compiled, and the kernels that came of it.
struct Build {
  std::string target;
  bool offload_copy = true;
  bool fast_math = true;
  bool exhaustive_tune = false;
  runtime::KernelArchive kernels;
};

struct Program {
  ir::Module module;
  bool is_optimized = false;
  bool is_fp16 = false;
  std::vector<std::string> notes;  ///< From quantizing.
  std::map<std::string, std::vector<std::string>> lineage;
  std::optional<Build> build;
};

Document to_document(const Program& program);

/// `name` is for messages. Throws invalid_model or unsupported.
Program read_program(const Blob& file, const std::string& name);

}  // namespace gk::saved
