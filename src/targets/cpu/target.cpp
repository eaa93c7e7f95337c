#include "targets/cpu/target.h"

#include <algorithm>
#include <cstring>

#include "base/format.h"
#include "ir/rewrite.h"
#include "ops/narrow.h"
#include "passes/pooling.h"
#include "targets/cpu/code.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

class Host final : public runtime::Device {
 public:
  explicit Host(InstructionSet instructions) : instructions_(instructions) {}

  std::string name() const override { return format("CPU ({}, {} threads)", instructions_, thread_count()); }
  bool is_host() const override { return true; }

  runtime::Memory allocate(std::size_t bytes) override { return allocate_aligned(bytes); }
  runtime::Memory allocate_shared(std::size_t bytes) override {
    runtime::Memory memory = allocate(bytes);
    std::memset(memory.get(), 0, bytes);
    return memory;
  }

  void upload(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    copy(destination, source, bytes);
  }
  void download(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    copy(destination, source, bytes);
  }
  void copy(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    std::copy_n(source, bytes, destination);
  }
  void synchronize() override {}

 private:
  InstructionSet instructions_;
};

/// Anchors compute in fp32, or on 8-bit integers.
bool has_anchor(const ir::Instruction& instruction) {
  if (ops::is_8bit_product(instruction)) return is_integer(instruction.inputs[0]->dtype());
  if (ops::is_int4_product(instruction)) return compute_type(instruction.dtype()) == DType::f32;
  if (instruction.attributes.has("softcap")) return false;
  const auto fits = [](DType type) { return compute_type(type) == DType::f32; };
  return fits(instruction.dtype()) && std::all_of(instruction.inputs.begin(), instruction.inputs.end(),
                                                  [&](ir::Value input) { return fits(input->dtype()); });
}

/// Whether it is a sum of products that has_anchor turned down.
bool is_scalar_product(const kir::Kernel& kernel) {
  return std::any_of(kernel.nodes.begin(), kernel.nodes.end(), [&](const kir::Node& node) {
    if (node.kind != kir::Node::Kind::reduce || node.fn != ir::Fn::add || node.type == DType::f32)
      return false;
    const kir::Node& term = kernel.nodes[node.args[0]];
    return term.kind == kir::Node::Kind::apply && term.fn == ir::Fn::mul;
  });
}

void note_slow_kernels(const kir::Plan& plan, runtime::CompileReport& report) {
  for (const kir::Kernel& kernel : std::span(plan.kernels).subspan(plan.setup_count)) {
    if (!is_scalar_product(kernel)) continue;
    const std::string origin = kernel.origins.empty() ? kernel.name : kernel.origins.front();
    report.notes.push_back(format(
        "the product at {} runs in scalar loops, since it is not in fp32 or half precision", quote(origin)));
  }
}

class Target final : public runtime::Target {
 public:
  explicit Target(const Settings& settings) : settings_(settings), host_(settings.instructions) {}

  std::string name() const override { return "cpu"; }

  /// The vector loops compare floats alone.
  void adapt(ir::Module& module) const override {
    ir::rewrite(module, [&](ir::Value value) -> ir::Value {
      const bool is_byte = value->dtype() == DType::u8 || value->dtype() == DType::i8;
      const auto pool = is_byte ? passes::as_max_pool(value) : std::nullopt;
      if (!pool) return nullptr;
      ops::Builder builder(module, value->origin);
      return builder.convert(pool->apply(builder, builder.convert(pool->input, DType::f32)), value->dtype());
    });
  }

  /// Weights are packed into panels straight from where they lie, so fusion need not rewrite them.
  kir::Capabilities capabilities() const override { return {.has_anchor = has_anchor}; }

  std::vector<std::unique_ptr<runtime::Code>> compile(std::span<const kir::Plan* const> plans,
                                                      const runtime::CompileOptions& options,
                                                      runtime::CompileReport& report) override {
    const onednn::Library* library = nullptr;
    const auto has_use = [&](const kir::Plan* plan) {
      return std::any_of(plan->kernels.begin(), plan->kernels.end(),
                         [&](const kir::Kernel& kernel) { return wants_onednn(kernel, settings_, options); });
    };
    if (std::any_of(plans.begin(), plans.end(), has_use)) {
      std::string why_not;
      library = onednn::find_library(why_not);
      if (library == nullptr)
        report.notes.push_back(
            format("oneDNN is not available, so only graphkiln's own kernels run: {}", why_not));
    }
#if defined(__x86_64__)
    if (settings_.instructions == InstructionSet::baseline)
      report.notes.emplace_back("this processor lacks AVX2, so all kernels run in scalar loops");
#endif
    for (const kir::Plan* plan : plans) note_slow_kernels(*plan, report);
    std::vector<std::unique_ptr<runtime::Code>> codes;
    for (const kir::Plan* plan : plans) codes.push_back(make_code(*plan, settings_, options, library));
    return codes;
  }

  runtime::Device& device() override { return host_; }

 private:
  Settings settings_;
  Host host_;
};

}  // namespace

std::shared_ptr<runtime::Target> make_target(const Settings& settings) {
  return std::make_shared<Target>(settings);
}

}  // namespace gk::cpu
