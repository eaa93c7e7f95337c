#include "targets/hip/architectures.h"

#include <array>
#include <optional>

#include "base/error.h"
#include "targets/hip/runtime_api.h"

namespace gk::hip {
namespace {

constexpr std::int64_t kKibibyte = 1024;

enum class Family : std::uint8_t { cdna, rdna2, rdna_with_wmma };

struct Card {
  const char* architecture;
  Family family;
  int multiprocessors;  ///< As HIP counts them: on RDNA, pairs of compute units.
  int l2_mebibytes;
};

constexpr std::array<Card, 11> kCards = {{
    {"gfx90a", Family::cdna, 104, 8},
    {"gfx942", Family::cdna, 304, 4},
    {"gfx950", Family::cdna, 256, 4},
    {"gfx1030", Family::rdna2, 40, 4},
    {"gfx1100", Family::rdna_with_wmma, 48, 6},
    {"gfx1101", Family::rdna_with_wmma, 30, 4},
    {"gfx1102", Family::rdna_with_wmma, 16, 2},
    {"gfx1150", Family::rdna_with_wmma, 8, 2},
    {"gfx1151", Family::rdna_with_wmma, 20, 2},
    {"gfx1200", Family::rdna_with_wmma, 16, 4},
    {"gfx1201", Family::rdna_with_wmma, 32, 8},
}};

std::optional<gpu::Architecture> find_architecture(const std::string& name) {
  for (const Card& card : kCards) {
    if (name.substr(0, name.find(':')) != card.architecture) continue;
    const bool is_cdna = card.family == Family::cdna;
    return {{.name = card.architecture,
             .multiprocessors = card.multiprocessors,
             .warp_size = is_cdna ? 64 : 32,
             // gfx950 has more, which no kernel needs.
             .shared_bytes_per_block = 64 * kKibibyte,
             .shared_bytes_per_multiprocessor = (is_cdna ? 64 : 128) * kKibibyte,
             .l2_bytes = card.l2_mebibytes * kKibibyte * kKibibyte,
             .has_mfma = is_cdna,
             .has_wmma = card.family == Family::rdna_with_wmma,
             .declares_shared_memory = true}};
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> architecture_names() {
  std::vector<std::string> names;
  for (const Card& card : kCards) names.emplace_back(card.architecture);
  return names;
}

gpu::Architecture named_architecture(const std::string& name) {
  if (auto architecture = find_architecture(name)) return *std::move(architecture);
  fail(ErrorKind::invalid_input, "The GPU architecture {} is unknown. AMD's known ones are {}.", quote(name),
       join(architecture_names()));
}

gpu::Architecture device_architecture(int device) {
  const RuntimeApi& api = runtime_api();
  const DeviceProperties properties = api.properties(device);
  auto architecture = find_architecture(properties.architecture.data());
  if (!architecture) {
    fail(ErrorKind::unavailable,
         "AMD GPU {} is a {}, and graphkiln knows only {}. Choose another with HIP_VISIBLE_DEVICES, or use "
         "the "
         "cpu target.",
         device, properties.architecture.data(), join(architecture_names()));
  }
  architecture->multiprocessors = api.attribute(device, hipDeviceAttributeMultiprocessorCount);
  architecture->l2_bytes = api.attribute(device, hipDeviceAttributeL2CacheSize);
  return *std::move(architecture);
}

}  // namespace gk::hip
