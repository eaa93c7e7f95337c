#include "targets/cuda/architectures.h"

#include <array>
#include <vector>

#include "base/error.h"
#include "targets/cuda/driver_api.h"

namespace gk::cuda {
namespace {

constexpr std::int64_t kKibibyte = 1024;

struct Card {
  const char* architecture;
  int generation;
  int multiprocessors;
  int threads;
  int shared_kibibytes;
  int l2_mebibytes;
  int half_operations;  ///< For each multiprocessor and cycle, summing in fp32.
  int float_operations;
};

constexpr std::array<Card, 10> kCards = {{
    {"sm_75", 75, 40, 1024, 64, 4, 1024, 128},
    {"sm_80", 80, 108, 2048, 164, 40, 2048, 128},
    {"sm_86", 86, 84, 1536, 100, 6, 1024, 256},
    {"sm_87", 87, 16, 1536, 164, 4, 2048, 256},
    {"sm_89", 89, 128, 1536, 100, 72, 1024, 256},
    {"sm_90", 90, 132, 2048, 228, 50, 4096, 256},
    {"sm_90a", 90, 132, 2048, 228, 50, 4096, 256},
    {"sm_100", 100, 148, 2048, 228, 126, 8192, 256},
    {"sm_103", 103, 148, 2048, 228, 126, 8192, 256},
    {"sm_120", 120, 170, 1536, 100, 96, 1024, 256},
}};

gpu::Architecture with_features(std::string name, int generation) {
  gpu::Architecture architecture{.name = std::move(name)};
  architecture.has_mma = generation >= 80;
  architecture.has_wgmma = architecture.name == "sm_90a";
  architecture.has_dependent_launch = generation >= 90;
  return architecture;
}

int attribute(int device, DeviceAttribute which) {
  const DriverApi& api = driver_api();
  int value = 0;
  api.check(api.cuDeviceGetAttribute(&value, which, api.device(device)), "describe itself");
  return value;
}

int device_generation(int device) {
  return 10 * attribute(device, DeviceAttribute::major) + attribute(device, DeviceAttribute::minor);
}

}  // namespace

std::vector<std::string> architecture_names() {
  std::vector<std::string> known;
  for (const Card& card : kCards) known.emplace_back(card.architecture);
  return known;
}

gpu::Architecture named_architecture(const std::string& name) {
  for (const Card& card : kCards) {
    if (name != card.architecture) continue;
    gpu::Architecture architecture = with_features(name, card.generation);
    architecture.multiprocessors = card.multiprocessors;
    architecture.threads_per_multiprocessor = card.threads;
    architecture.shared_bytes_per_multiprocessor = card.shared_kibibytes * kKibibyte;
    // From sm_80 on, the driver keeps a kibibyte for each block.
    architecture.shared_bytes_per_block =
        architecture.shared_bytes_per_multiprocessor - (card.generation >= 80 ? kKibibyte : 0);
    architecture.l2_bytes = card.l2_mebibytes * kKibibyte * kKibibyte;
    return architecture;
  }
  fail(ErrorKind::invalid_input, "The GPU architecture {} is unknown. Use one of {}.", quote(name),
       join(architecture_names()));
}

gpu::Architecture device_architecture(int device) {
  const int generation = device_generation(device);
  if (generation < kCards.front().generation) {
    fail(ErrorKind::unavailable, "This GPU is sm_{}, and graphkiln needs {} or later. Use the cpu target.",
         generation, kCards.front().architecture);
  }
  gpu::Architecture architecture =
      with_features(format("sm_{}{}", generation, generation == 90 ? "a" : ""), generation);
  architecture.multiprocessors = attribute(device, DeviceAttribute::multiprocessors);
  architecture.threads_per_multiprocessor = attribute(device, DeviceAttribute::threads_per_multiprocessor);
  architecture.shared_bytes_per_multiprocessor =
      attribute(device, DeviceAttribute::shared_bytes_per_multiprocessor);
  architecture.shared_bytes_per_block = attribute(device, DeviceAttribute::shared_bytes_per_block);
  architecture.l2_bytes = attribute(device, DeviceAttribute::l2_bytes);
  return architecture;
}

std::optional<runtime::PeakRates> device_peak_rates(int device) {
  const double cycles = 1e3 * attribute(device, DeviceAttribute::kilohertz) *
                        attribute(device, DeviceAttribute::multiprocessors);
  // Memory moves data on both edges of its clock.
  const double bytes = 2e3 * attribute(device, DeviceAttribute::memory_kilohertz) *
                       attribute(device, DeviceAttribute::memory_bus_bits) / 8;
  for (const Card& card : kCards) {
    if (card.generation == device_generation(device))
      return {{bytes, cycles * card.half_operations, cycles * card.float_operations}};
  }
  return std::nullopt;
}

}  // namespace gk::cuda
