// The steps that the commands share.
#pragma once

#include <vector>

#include "api/program.h"
#include "options.h"
#include "test_data.h"

namespace gk::driver {

/// The model that the command line names, with its data.
class Job {
 public:
  /// Reads the model. The shapes of its first data set are the hints for open dimensions.
  explicit Job(const Options& options);

  const Options& options() const { return options_; }
  api::Program& program() { return program_; }
  /// Set by `compile`.
  const api::Target& target() const { return target_; }

  /// Those of the folder, or else one of generated inputs.
  std::size_t data_set_count() const;
  /// Checked against the model, with --fill0 and --fill1 applied.
  DataSet data_set(std::size_t index) const;

  /// Applies --optimize, --fp16 and --bf16.
  void transform();
  /// Transforms and compiles, then prints the target, the kernel counts, the notes and the times.
  void compile();

 private:
  void fill(DataSet& set, const std::vector<std::string>& names, double value) const;

  const Options& options_;
  ModelFiles files_;
  api::Program program_;
  api::Target target_;
};

}  // namespace gk::driver
