// All of libgraphkiln_ort.so.
#include "ort/factory.h"

extern "C" {

[[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*name*/,
                                                            const gk::ort::abi::ApiBase* base,
                                                            const OrtLogger* /*logger*/,
                                                            gk::ort::abi::EpFactory** factories,
                                                            std::size_t room, std::size_t* made) {
  *made = 0;
  if (room == 0) return nullptr;
  OrtStatus* const status = graphkiln_private_create_ort_factory(base, factories);
  if (status == nullptr) *made = 1;
  return status;
}

[[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(gk::ort::abi::EpFactory* factory) {
  graphkiln_private_release_ort_factory(factory);
  return nullptr;
}
}
