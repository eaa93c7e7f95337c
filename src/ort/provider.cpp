#include "ort/provider.h"

#include <utility>

#include "ort/partition.h"
#include "ort/subgraph.h"

namespace gk::ort {
namespace {

struct Kernel final : abi::NodeComputeInfo {
  Kernel(const Host& host, const Log& log, const Options& options, Overrides& overrides,
         const OrtGraph* graph, const OrtNode* fused)
      : host(host), subgraph(host, log, options, overrides, graph, fused) {
    CreateState = [](NodeComputeInfo*, void*, void** state) -> OrtStatus* {
      *state = nullptr;
      return nullptr;
    };
    Compute = [](NodeComputeInfo* self, void*, OrtKernelContext* context) {
      auto& kernel = static_cast<Kernel&>(*self);
      return kernel.host.guard([&] { kernel.subgraph.run(context); });
    };
    ReleaseState = [](NodeComputeInfo*, void*) {};
  }

  const Host& host;
  Subgraph subgraph;
};

}  // namespace

Provider::Provider(const Host& host, const OrtSessionOptions* session, const OrtLogger* logger)
    : host_(host), log_(host, logger), options_(read_options(host, session)), overrides_(host, session) {
  GetName = [](const Ep*) { return kProviderName; };
  GetCapability = [](Ep* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
    auto& provider = static_cast<Provider&>(*self);
    return provider.host_.guard([&] { provider.claim(graph, claims); });
  };
  Compile = [](Ep* self, const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
               abi::NodeComputeInfo** kernels, OrtNode**) {
    auto& provider = static_cast<Provider&>(*self);
    return provider.host_.guard([&] { provider.compile(graphs, fused, count, kernels); });
  };
  ReleaseNodeComputeInfos = [](Ep*, abi::NodeComputeInfo** kernels, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) delete static_cast<Kernel*>(kernels[i]);
  };
  // If no node was claimed, nothing is compiled, and this is the first sign that the partition is final.
  OnRunStart = [](Ep* self, const void*) {
    auto& provider = static_cast<Provider&>(*self);
    return provider.host_.guard([&] { provider.report_refusals(); });
  };
}

void Provider::claim(const OrtGraph* source, OrtEpGraphSupportInfo* claims) {
  // Bodies are offered before their branch or loop, which is better claimed whole.
  if (is_in_supported_node(host_, source)) return;
  const Graph graph(host_, source, Graph::Weights::borrowed, overrides_);
  Partition chosen = partition(host_, graph);
  for (const Part& part : chosen.parts) {
    std::vector<const OrtNode*> nodes;
    nodes.reserve(part.nodes.size());
    for (const std::size_t index : part.nodes) nodes.push_back(graph.nodes[index].handle);
    const abi::NodeFusionOptions fusion{.drop_constant_initializers = !graph.is_overridden(part)};
    host_.check(host_.EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(), nodes.size(), &fusion));
  }
  const std::scoped_lock lock(mutex_);
  refusals_ = std::move(chosen.refusals);
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** fused, std::size_t count,
                       abi::NodeComputeInfo** kernels) {
  report_refusals();
  std::vector<std::unique_ptr<Kernel>> made;
  made.reserve(count);
  for (std::size_t i = 0; i < count; ++i)
    made.push_back(std::make_unique<Kernel>(host_, log_, options_, overrides_, graphs[i], fused[i]));
  for (std::size_t i = 0; i < count; ++i) kernels[i] = made[i].release();
}

void Provider::report_refusals() {
  const std::scoped_lock lock(mutex_);
  if (refusals_.empty()) return;
  if (refusals_ != reported_) log_.warn(refusals_);
  reported_ = std::exchange(refusals_, {});
}

}  // namespace gk::ort
