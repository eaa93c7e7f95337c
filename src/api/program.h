// A model on its way from a file to results. The C interface and the command line are both written over it.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "api/target.h"
#include "import/onnx/import.h"
#include "import/tf/import.h"
#include "ir/lineage.h"
#include "runtime/executable.h"
#include "saved/container.h"

namespace gk::saved {
struct Build;
}

namespace gk::quantize {
struct Options;
struct Report;
}  // namespace gk::quantize

namespace gk::api {

/// Where the time between a file and a runnable program went, in seconds.
struct Timings {
  double import = 0;
  double passes = 0;
  double kernels = 0;
  double device_open = 0;
  double weight_load = 0;
};

/// Const members may be called from many threads at once.
class Program {
 public:
  static Program from_onnx_file(const std::string& path, const onnx::ImportOptions& options = {});
  static Program from_onnx_bytes(std::span<const std::byte> bytes, const std::string& folder,
                                 const onnx::ImportOptions& options = {});
  static Program from_tf_file(const std::string& path, const tf::ImportOptions& options = {});
  /// A saved program, not yet compiled. `compile` uses those of its kernels that fit.
  static Program load(const std::string& path);
  static Program load_bytes(std::string_view bytes);
  Program() = default;
  explicit Program(ir::Module module) : module_(std::move(module)) {}

  /// The portable graph, as far as it has been transformed.
  const ir::Module& module() const { return module_; }

  /// With the same graph, and compiled for the same target if this one is.
  Program copy() const;
  /// Not compiled, with an edited graph in place of this one's.
  Program with_graph(ir::Module module) const;

  void optimize();
  /// Stores floats as `half` where that is safe. Ranges are measured on `samples`, if there are any.
  void quantize(DType half, const std::vector<std::vector<Tensor>>& samples = {},
                const std::vector<std::string>& op_names = {});
  /// Quantizes to 8 or 4 bits. Calibration runs on `target`, or on the CPU if that has no device.
  void narrow(const Target& target, quantize::Options options);
  const quantize::Report& quantization() const;
  void autocast_fp8();
  /// Leaves the program ready to run. `ref` takes the graph as it is, so that it can check the passes too.
  void compile(const Target& target, const runtime::CompileOptions& options = {});

  /// Whether it was loaded, and had been compiled when it was saved. The next two need that.
  bool was_compiled() const { return saved_build_ != nullptr; }
  /// What it was compiled for, on this machine: the CPU in place of a GPU if there is none.
  Target saved_target(std::int64_t device = 0) const;
  runtime::CompileOptions saved_options() const;
  /// Compiles with those two, if it was compiled.
  void compile_as_saved(std::int64_t device = 0);

  void save(const std::string& path, saved::Encoding encoding = saved::Encoding::msgpack) const;
  std::string save_bytes(saved::Encoding encoding = saved::Encoding::msgpack) const;

  bool is_fp16() const { return is_fp16_; }
  bool is_compiled() const { return compiled_; }
  /// What it was last compiled for.
  const Target& target() const { return target_; }
  /// Whether results stay where the kernels wrote them, so that a key/value cache can grow in place.
  bool keeps_results() const;
  /// Whether that is a GPU's memory, as borrowed inputs then are too.
  bool uses_device_buffers() const { return keeps_results() && target_.name == "gpu"; }
  /// Null before compiling, and on `ref`.
  runtime::Executable* executable() const { return executable_.get(); }
  /// Its notes include those of quantizing.
  runtime::CompileReport report() const;
  const Timings& timings() const { return timings_; }

  /// Each takes one input for each parameter, in order, and returns when the results are complete.
  std::vector<Tensor> run(std::span<const Tensor> inputs) const;
  std::vector<runtime::DeviceTensor> run(std::span<const runtime::DeviceTensor> inputs) const;

 private:
  static Program restored(const saved::Blob& file, const std::string& name);
  saved::Document to_document() const;
  void offer_saved_kernels();
  std::optional<std::string> note_on_saved_target() const;

  ir::Module module_;
  ir::Lineage lineage_;
  bool optimized_ = false;
  bool compiled_ = false;
  bool is_fp16_ = false;
  std::shared_ptr<const saved::Build> saved_build_;
  Target target_;
  runtime::CompileOptions options_;
  std::vector<std::string> quantize_notes_;
  std::shared_ptr<const quantize::Report> quantization_;
  std::unique_ptr<runtime::Executable> executable_;
  Timings timings_;
};

}  // namespace gk::api
