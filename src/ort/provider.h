#pragma once

#include <mutex>

#include "ort/options.h"
#include "ort/overrides.h"

namespace gk::ort {

/// The execution provider of one session.
class Provider final : public abi::Ep {
 public:
  Provider(const Host& host, const OrtSessionOptions* session, const OrtLogger* logger);

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  void compile(const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
               abi::NodeComputeInfo** kernels);
  void report_refusals();

  const Host& host_;
  Log log_;
  Options options_;
  Overrides overrides_;
  std::mutex mutex_;
  /// Those of the last graph, which wait until the partition is final: ONNX Runtime also asks about function
  /// calls, which it then expands.
  std::vector<std::string> refusals_;
  std::vector<std::string> reported_;
};

}  // namespace gk::ort
