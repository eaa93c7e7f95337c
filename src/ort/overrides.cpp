#include "ort/overrides.h"

#include "import/onnx/tensor_loader.h"

namespace gk::ort {
namespace {

OrtValue* make_scalar(const Host& host, float* element) {
  OrtMemoryInfo* place = nullptr;
  host.check(host.CreateCpuMemoryInfo(abi::device_allocator, abi::default_memory, &place));
  const Owned<OrtMemoryInfo> owned(place, host.ReleaseMemoryInfo);
  OrtValue* value = nullptr;
  host.check(host.CreateTensorWithDataAsOrtValue(place, element, sizeof(float), nullptr, 0,
                                                 onnx::to_data_type(DType::f32), &value));
  return value;
}

}  // namespace

Overrides::Overrides(const Host& host, const OrtSessionOptions* session)
    : host_(host),
      placeholder_(make_scalar(host, &element_), host.ReleaseValue),
      copy_(host.ask(host.CloneSessionOptions, session), host.ReleaseSessionOptions) {}

bool Overrides::add(const std::string& name) {
  const Owned<OrtStatus> refusal(host_.AddInitializer(copy_.get(), name.c_str(), placeholder_.get()),
                                 host_.ReleaseStatus);
  return refusal == nullptr;
}

// Nothing lists the names, but a copy of the options refuses one that it has. Should a release accept a name
// twice, every name counts as overridden, which is slower and still right.
bool Overrides::contains(std::string_view name) {
  const auto [answer, is_new] = answers_.try_emplace(std::string(name));
  if (is_new) {
    const bool was_free = add(answer->first);
    answer->second = !was_free || add(answer->first);
  }
  return answer->second;
}

}  // namespace gk::ort
