#include "targets/cpu/onednn/library.h"

#include <optional>

#include "base/error.h"
#include "base/shared_library.h"

namespace gk::cpu::onednn {
namespace {

Library bind(const SharedLibrary& file) {
  Library library{};
#define GK_BIND(name) file.bind(library.name, "dnnl_" #name)
  GK_BIND(memory_desc_create_with_strides);
  GK_BIND(memory_desc_create_with_tag);
  GK_BIND(memory_desc_query);
  GK_BIND(memory_desc_get_size);
  GK_BIND(memory_desc_destroy);
  GK_BIND(memory_create);
  GK_BIND(memory_destroy);
  GK_BIND(primitive_attr_create);
  GK_BIND(primitive_attr_set_scratchpad_mode);
  GK_BIND(primitive_attr_set_scales_mask);
  GK_BIND(primitive_attr_set_post_ops);
  GK_BIND(post_ops_create);
  GK_BIND(post_ops_append_eltwise);
  GK_BIND(post_ops_append_binary);
  GK_BIND(post_ops_destroy);
  GK_BIND(primitive_attr_destroy);
  GK_BIND(matmul_primitive_desc_create);
  GK_BIND(convolution_forward_primitive_desc_create);
  GK_BIND(reorder_primitive_desc_create);
  GK_BIND(primitive_desc_query);
  GK_BIND(primitive_desc_query_md);
  GK_BIND(primitive_desc_destroy);
  GK_BIND(primitive_create);
  GK_BIND(primitive_execute);
  GK_BIND(primitive_destroy);
  GK_BIND(stream_create);
  GK_BIND(stream_destroy);
#undef GK_BIND
  library.team = reinterpret_cast<TeamLauncher>(file.find("GOMP_parallel"));

  constexpr int kCpu = 1;
  Status (*engine_create)(Handle*, int kind, std::size_t index) = nullptr;
  file.bind(engine_create, "dnnl_engine_create");
  if (engine_create(&library.engine, kCpu, 0) != kSuccess) {
    fail(ErrorKind::unavailable, "{} has no CPU engine", file.name());
  }
  return library;
}

struct Loaded {
  std::optional<Library> library;
  std::string why_not;
};

Loaded load() {
  const std::string name = "libdnnl.so.3";
  const std::string here = own_folder();
  Loaded loaded;
  // The third is a Python environment's lib/, seen from site-packages/graphkiln/lib or /bin.
  const auto file = SharedLibrary::open(
      {here + "/" + name, here + "/../lib/" + name, here + "/../../../../" + name, name}, loaded.why_not);
  try {
    if (file) loaded.library = bind(*file);
  } catch (const Error& error) {
    loaded.why_not = error.what();
  }
  return loaded;
}

}  // namespace

const Library* find_library(std::string& why_not) {
  static const Loaded loaded = load();
  why_not = loaded.why_not;
  return loaded.library ? &*loaded.library : nullptr;
}

}  // namespace gk::cpu::onednn
