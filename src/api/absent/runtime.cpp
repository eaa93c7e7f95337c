#include "base/error.h"
#include "runtime/executable.h"

namespace gk::runtime {
[[noreturn]] static void absent() { fail(ErrorKind::unavailable, "this build has no runtime: use ref"); }
struct Executable::State {};
DeviceTensor to_device(Device&, const Tensor&) { absent(); }
Tensor to_host(Device&, const DeviceTensor&) { absent(); }
Executable::Executable(ir::Module, std::shared_ptr<Target>, const CompileOptions&) { absent(); }
Executable::~Executable() = default;
Target& Executable::target() const { absent(); }
const CompileReport& Executable::report() const { absent(); }
std::vector<const kir::Plan*> Executable::plans() const { absent(); }
void Executable::load() { absent(); }
std::vector<Tensor> Executable::run(std::span<const Tensor>) { absent(); }
std::vector<DeviceTensor> Executable::run(std::span<const DeviceTensor>) { absent(); }
void Executable::finish() { absent(); }
std::vector<KernelTime> Executable::profile(std::span<const DeviceTensor>) { absent(); }
}  // namespace gk::runtime
[[gnu::weak]] std::string gk::kir::to_string(const Plan&) { return {}; }
