// The steps that the commands share.
#pragma once

#include <functional>
#include <vector>

#include "api/program.h"
#include "options.h"
#include "test_data.h"

namespace gk::driver {

using Samples = std::vector<std::vector<Tensor>>;

/// The model that the command line names, with its data.
class Job {
 public:
  /// Reads the model. The shapes of its first data set are the hints for open dimensions.
  explicit Job(const Options& options);

  const Options& options() const { return options_; }
  api::Program& program() { return program_; }
  /// Set by `choose_target`.
  const api::Target& target() const { return target_; }

  /// Those of the folder, or else one of generated inputs.
  std::size_t data_set_count() const;
  /// Checked against the model, with --load-arg, --fill0 and --fill1 applied.
  DataSet data_set(std::size_t index) const;

  /// Applies --optimize and the precision flags.
  void transform();
  /// The same for any program, such as a part of the model. `samples` gives inputs to calibrate on.
  void transform(api::Program& program, const std::function<Samples()>& samples) const;
  /// Prints it too. Returns the seconds that finding the device took.
  double choose_target();
  /// Those of the flags, added to those that a saved program was compiled with.
  runtime::CompileOptions compile_options() const;
  /// Transforms and compiles, prints the target, the kernel counts, the notes and the times, and writes the
  /// program out if a flag asks for that.
  void compile();

 private:
  Bindings sizes_to_run_at() const;
  void fill(DataSet& set, const std::vector<std::string>& names, double value) const;

  const Options& options_;
  ModelFiles files_;
  std::map<std::string, Tensor> loaded_;  ///< By --load-arg.
  api::Program program_;
  api::Target target_;
};

}  // namespace gk::driver
