#pragma once

#include <atomic>
#include <mutex>

#include "api/program.h"
#include "ort/graph.h"
#include "ort/options.h"

namespace gk::ort {

/// The compiled form of one node that ONNX Runtime fused for the provider.
///
/// It is one program, for the shapes that the model declares. But ONNX Runtime may not know an input's rank,
/// does not hold a model to its declarations, and lets ranks depend on sizes. So a run that no program
/// accepts gets the most general one that does.
class Subgraph {
 public:
  Subgraph(const Host& host, const Log& log, const Options& options, Overrides& overrides,
           const OrtGraph* graph, const OrtNode* fused);

  /// It may be called from many threads at once.
  void run(OrtKernelContext* context);

 private:
  using Program = std::shared_ptr<const api::Program>;

  RawTensor input_at(const OrtKernelContext* context, std::size_t position) const;
  void take_weights(const OrtKernelContext* context);
  Program compile(ir::Module module) const;
  Program program_for(const std::vector<Ints>& shapes);
  ir::Module import_for(const std::vector<Ints>& shapes) const;
  std::byte* make_output(OrtKernelContext* context, std::size_t index, DType type, const Ints& shape) const;
  void warn_of_overflow(std::size_t index, const std::byte* output, const Ints& shape);

  const Host& host_;
  const Log& log_;
  const Options& options_;
  Graph graph_;
  Part part_;
  std::vector<std::size_t> input_positions_;  ///< Of part_.inputs, among those of the fused node.
  std::vector<DType> output_types_;
  std::atomic<bool> has_overflowed_ = false;

  std::mutex mutex_;
  /// With their positions among the fused node's inputs: the weights that wait for the first run.
  std::unordered_map<std::string_view, std::size_t> awaited_;
  std::vector<Program> programs_;
  std::vector<Ints> last_shapes_;
  Program last_program_;
};

}  // namespace gk::ort
