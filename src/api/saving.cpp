// The members of Program that save and load.
#include "api/program.h"
#include "api/stopwatch.h"
#include "saved/program.h"

namespace gk::api {

Program Program::restored(const saved::Blob& file, const std::string& name) {
  Stopwatch watch;
  saved::Program stored = saved::read_program(file, name);
  Program program(std::move(stored.module));
  program.optimized_ = stored.is_optimized;
  program.is_fp16_ = stored.is_fp16;
  program.quantize_notes_ = std::move(stored.notes);
  program.lineage_.absorbed = std::move(stored.lineage);
  if (stored.build) program.saved_build_ = std::make_shared<saved::Build>(std::move(*stored.build));
  program.timings_.import = watch.lap();
  return program;
}

Program Program::load(const std::string& path) { return restored(saved::open_file(path), quote(path)); }

Program Program::load_bytes(std::string_view bytes) {
  return restored(saved::Blob::copy_of(bytes), "the buffer");
}

Target Program::saved_target(std::int64_t device) const {
  GK_ASSERT(saved_build_);
  if (saved_build_->target != "gpu") return get_target(saved_build_->target);
  return gpu_count() > 0 || device != 0 ? installed_gpu(device) : get_target("cpu");
}

runtime::CompileOptions Program::saved_options() const {
  GK_ASSERT(saved_build_);
  return {.fast_math = saved_build_->fast_math,
          .exhaustive_tune = saved_build_->exhaustive_tune,
          .offload_copy = saved_build_->offload_copy};
}

void Program::compile_as_saved(std::int64_t device) {
  if (was_compiled()) compile(saved_target(device), saved_options());
}

void Program::offer_saved_kernels() {
  if (!saved_build_ || saved_build_->target != target_.name) return;
  auto kernels = std::make_shared<runtime::KernelArchive>(saved_build_->kernels);
  kernels->is_tried_on_device = target_.architecture.empty();
  options_.saved = std::move(kernels);
}

std::optional<std::string> Program::note_on_saved_target() const {
  if (!saved_build_ || !compiled_ || saved_build_->target == target_.name) return std::nullopt;
  const bool was_for_gpu = saved_build_->target == "gpu";
  return format("{}the {} target{}, so it was recompiled for {}{}.", runtime::kRecompileNote,
                saved_build_->target,
                was_for_gpu ? format(" ({})", quote(saved_build_->kernels.architecture)) : "", target_.name,
                was_for_gpu && gpu_count() == 0 ? ": there is no GPU here" : "");
}

saved::Document Program::to_document() const {
  saved::Program stored{module_.clone(), optimized_, is_fp16_, quantize_notes_, lineage_.absorbed};
  if (compiled_) {
    stored.build = {target_.name, !keeps_results(), options_.fast_math, options_.exhaustive_tune,
                    executable_ ? executable_->save_kernels() : runtime::KernelArchive{}};
  } else if (saved_build_) {
    stored.build = *saved_build_;
  }
  return saved::to_document(stored);
}

void Program::save(const std::string& path, saved::Encoding encoding) const {
  saved::write_document(to_document(), encoding, path);
}

std::string Program::save_bytes(saved::Encoding encoding) const {
  std::string bytes;
  saved::write_document(to_document(), encoding, [&](std::string_view part) { bytes += part; });
  return bytes;
}

}  // namespace gk::api
