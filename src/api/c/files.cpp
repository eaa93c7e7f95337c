// Saving and loading.
#include <cstdio>

#include "api/c/program_handle.h"
#include "runtime/kernel_archive.h"
#include "saved/tensors.h"

using namespace gk;
using namespace gk::api;

struct graphkiln_file_options {
  saved::Encoding encoding = saved::Encoding::msgpack;
  std::optional<Target> target;
  bool is_quiet = false;
};

struct graphkiln_bytes {
  std::string bytes;
};

namespace {

graphkiln_program made_ready(Program program, const graphkiln_file_options& options) {
  if (program.was_compiled())
    program.compile(options.target ? *options.target : program.saved_target(), program.saved_options());
  for (const std::string& note : program.report().notes) {
    if (!options.is_quiet && note.starts_with(runtime::kRecompileNote))
      std::fprintf(stderr, "graphkiln: %s\n", note.c_str());
  }
  return {std::move(program)};
}

}  // namespace

GK_DEFINE_HANDLE(file_options);
GK_DEFINE_HANDLE(bytes);

graphkiln_status graphkiln_file_options_create(graphkiln_file_options_t* out) {
  return create(out, [] { return graphkiln_file_options{}; });
}

graphkiln_status graphkiln_file_options_set_file_format(graphkiln_file_options_t options,
                                                        const char* format) {
  return guard([&] { deref(options).encoding = saved::encoding_named(to_text(format)); });
}

graphkiln_status graphkiln_file_options_set_target(graphkiln_file_options_t options,
                                                   const_graphkiln_target_t target) {
  return guard([&] { deref(options).target = deref(target).target; });
}

graphkiln_status graphkiln_file_options_set_quiet(graphkiln_file_options_t options, bool value) {
  return guard([&] { deref(options).is_quiet = value; });
}

graphkiln_status graphkiln_save(const_graphkiln_program_t program, const char* path,
                                const_graphkiln_file_options_t options) {
  return guard([&] {
    const std::shared_lock lock(deref(program).mutex);
    program->program.save(to_text(path), or_default(options).encoding);
  });
}

graphkiln_status graphkiln_load(graphkiln_program_t* out, const char* path,
                                const_graphkiln_file_options_t options) {
  return create(out, [&] { return made_ready(Program::load(to_text(path)), or_default(options)); });
}

graphkiln_status graphkiln_save_buffer(graphkiln_bytes_t* out, const_graphkiln_program_t program,
                                       const_graphkiln_file_options_t options) {
  return create(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    return graphkiln_bytes{program->program.save_bytes(or_default(options).encoding)};
  });
}

graphkiln_status graphkiln_bytes_get(const char** out, size_t* size, const_graphkiln_bytes_t bytes) {
  return guard([&] {
    deref(out) = deref(bytes).bytes.data();
    deref(size) = bytes->bytes.size();
  });
}

graphkiln_status graphkiln_load_buffer(graphkiln_program_t* out, const void* data, size_t size,
                                       const_graphkiln_file_options_t options) {
  return create(out, [&] {
    const auto bytes = to_span(static_cast<const char*>(data), size);
    return made_ready(Program::load_bytes({bytes.data(), bytes.size()}), or_default(options));
  });
}

graphkiln_status graphkiln_argument_save(const_graphkiln_argument_t argument, const char* path) {
  return guard([&] { saved::save_argument(deref(argument).on_host(), to_text(path)); });
}

graphkiln_status graphkiln_argument_load(graphkiln_argument_t* out, const char* path) {
  return create(out, [&] { return graphkiln_argument::of(saved::load_argument(to_text(path))); });
}
