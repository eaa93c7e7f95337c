#include "named_passes.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "passes/pipeline.h"

namespace gk::driver {
namespace {

struct Alias {
  std::string_view theirs;
  std::string_view ours;
};

constexpr Alias kAliases[] = {
    {"eliminate_common_subexpression", "simplify"},
    {"eliminate_identity", "simplify"},
    {"eliminate_pad", "fold_into_weights"},
    {"fuse_attention", "recognize_composites"},
    {"optimize_module", "optimize"},
    {"propagate_constant", "simplify"},
    {"rewrite_gelu", "recognize_composites"},
    {"simplify_algebra", "simplify"},
    {"simplify_dyn_ops", "respell_sizes"},
    {"simplify_qdq", "recognize_narrow_products"},
    {"simplify_reshapes", "simplify"},
};

/// Importing or compiling always does their work, or the graph has nothing of the kind.
constexpr std::string_view kImplied[] = {
    "auto_contiguous",      "dead_code_elimination", "eliminate_allocation", "eliminate_concat",
    "eliminate_contiguous", "eliminate_data_type",   "eliminate_dead_code",  "fuse_pointwise",
    "fuse_reduce",          "inline_module",         "insert_pad",           "normalize_ops",
    "promote_literals",     "rewrite_dot",           "rewrite_pooling",      "rewrite_quantization",
    "rewrite_reduce",       "rewrite_rnn",
};

}  // namespace

void apply_named_pass(ir::Module& module, const std::string& name) {
  const auto* alias = std::ranges::find(kAliases, name, &Alias::theirs);
  const std::string_view own = alias != std::end(kAliases) ? alias->ours : name;
  if (own == "optimize") {
    passes::optimize(module);
  } else if (std::ranges::count(kImplied, own) > 0) {
    std::fprintf(stderr, "Note: %s changes nothing, as importing or compiling does its work\n", name.c_str());
  } else if (!passes::apply_pass(module, own)) {
    fail(ErrorKind::invalid_input, "there is no pass {}: choose from optimize, {}, or MIGraphX's names",
         quote(name), join(passes::pass_names()));
  }
}

}  // namespace gk::driver
