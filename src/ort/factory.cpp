#include "ort/factory.h"

#include "base/format.h"
#include "ort/provider.h"

namespace gk::ort {
namespace {

struct Factory final : abi::EpFactory {
  explicit Factory(const Host& loader) : host(loader) {
    GetName = [](const EpFactory*) { return kProviderName; };
    GetVendor = [](const EpFactory*) { return "graphkiln"; };
    GetVendorId = [](const EpFactory*) { return 0U; };
    GetVersion = [](const EpFactory*) { return GRAPHKILN_VERSION; };
    GetSupportedDevices = list_devices;
    CreateEp = create;
    ReleaseEp = [](EpFactory*, abi::Ep* provider) { delete static_cast<Provider*>(provider); };
    CreateAllocator = [](EpFactory*, const void*, const OrtKeyValuePairs*, void** out) { return none(out); };
    ReleaseAllocator = [](EpFactory*, void*) {};
    CreateDataTransfer = [](EpFactory*, void** out) { return none(out); };
    IsStreamAware = [](const EpFactory*) { return false; };
  }

  static OrtStatus* none(void** out) {
    *out = nullptr;
    return nullptr;
  }

  /// Tensors pass through host memory on every target, so to ONNX Runtime the device is the processor.
  static OrtStatus* list_devices(EpFactory* self, const OrtHardwareDevice* const* hardware, std::size_t count,
                                 OrtEpDevice** devices, std::size_t room, std::size_t* made) {
    const Host& host = static_cast<Factory*>(self)->host;
    *made = 0;
    for (std::size_t i = 0; i < count && room > 0; ++i) {
      if (host.HardwareDevice_Type(hardware[i]) != abi::cpu) continue;
      OrtStatus* const status = host.CreateEpDevice(self, hardware[i], nullptr, nullptr, devices);
      *made = status == nullptr ? 1 : 0;
      return status;
    }
    return nullptr;
  }

  static OrtStatus* create(EpFactory* self, const OrtHardwareDevice* const* /*hardware*/,
                           const OrtKeyValuePairs* const* /*metadata*/, std::size_t /*count*/,
                           const OrtSessionOptions* session, const OrtLogger* logger, abi::Ep** provider) {
    const Host& host = static_cast<Factory*>(self)->host;
    return host.guard([&] { *provider = new Provider(host, session, logger); });
  }

  Host host;
};

OrtStatus* refuse_version(const abi::ApiBase& base) {
  using CreateStatus = decltype(Host::CreateStatus);
  const CreateStatus create = *reinterpret_cast<const CreateStatus*>(base.GetApi(1));
  return create(abi::failure, format("graphkiln needs ONNX Runtime 1.{} or newer, and this is {}",
                                     abi::kVersion, base.GetVersionString())
                                  .c_str());
}

}  // namespace
}  // namespace gk::ort

OrtStatus* graphkiln_private_create_ort_factory(const gk::ort::abi::ApiBase* base,
                                                gk::ort::abi::EpFactory** factory) {
  const gk::ort::abi::Table* const table = base->GetApi(gk::ort::abi::kVersion);
  if (table == nullptr) return gk::ort::refuse_version(*base);
  const gk::ort::Host host(table, base->GetVersionString());
  return host.guard([&] { *factory = new gk::ort::Factory(host); });
}

void graphkiln_private_release_ort_factory(gk::ort::abi::EpFactory* factory) {
  delete static_cast<gk::ort::Factory*>(factory);
}
