// The IR's matchers, on the instructions of a listing.
#include "ir/match.h"

#include <algorithm>

#include "api/c/listing_handles.h"

using namespace gk;
using namespace gk::api;
namespace match = gk::ir::match;

struct graphkiln_matcher {
  match::Matcher matcher;
};

struct graphkiln_bindings {
  std::vector<std::string> names;
  std::vector<graphkiln_instruction> instructions;
};

namespace {

std::vector<match::Matcher> matchers_in(const const_graphkiln_matcher_t* parts, std::size_t count) {
  std::vector<match::Matcher> matchers;
  for (const graphkiln_matcher* part : to_span(parts, count)) matchers.push_back(deref(part).matcher);
  return matchers;
}

graphkiln_status give(graphkiln_matcher_t* out, const std::function<match::Matcher()>& make) {
  return create(out, [&] { return graphkiln_matcher{make()}; });
}

bool is_standard(ir::Value value) {
  constexpr std::string_view kViews[] = {"broadcast",
                                         "broadcast_for_dot",
                                         "broadcast_with_dims",
                                         "graphkiln::slice",
                                         "graphkiln::window",
                                         "multibroadcast",
                                         "scalar",
                                         "slice",
                                         "step",
                                         "transpose"};
  return std::ranges::count(kViews, node_of(value).name()) == 0;
}

}  // namespace

GK_DEFINE_HANDLE(matcher);
GK_DEFINE_HANDLE(bindings);

graphkiln_status graphkiln_matcher_create_any(graphkiln_matcher_t* out) { return give(out, match::any); }

graphkiln_status graphkiln_matcher_create_name(graphkiln_matcher_t* out, const char* name) {
  return give(out, [&] {
    return match::where([name = to_text(name)](ir::Value value) { return node_of(value).name() == name; });
  });
}

graphkiln_status graphkiln_matcher_create_used_once(graphkiln_matcher_t* out) {
  return give(out, match::used_once);
}

graphkiln_status graphkiln_matcher_create_standard_shape(graphkiln_matcher_t* out) {
  return give(out, [] { return match::where(is_standard); });
}

graphkiln_status graphkiln_matcher_create_args(graphkiln_matcher_t* out,
                                               const const_graphkiln_matcher_t* parts, size_t count) {
  return give(out, [&] { return match::args(matchers_in(parts, count)); });
}

graphkiln_status graphkiln_matcher_create_arg(graphkiln_matcher_t* out, size_t index) {
  return give(out, [&] { return match::arg(index); });
}

graphkiln_status graphkiln_matcher_create_either_arg(graphkiln_matcher_t* out, size_t first, size_t second) {
  return give(out, [&] { return match::either_arg(first, second); });
}

graphkiln_status graphkiln_matcher_create_any_of(graphkiln_matcher_t* out,
                                                 const const_graphkiln_matcher_t* parts, size_t count) {
  return give(out, [&] { return match::any_of(matchers_in(parts, count)); });
}

graphkiln_status graphkiln_matcher_create_all_of(graphkiln_matcher_t* out,
                                                 const const_graphkiln_matcher_t* parts, size_t count) {
  return give(out, [&] { return match::all_of(matchers_in(parts, count)); });
}

graphkiln_status graphkiln_matcher_create_none_of(graphkiln_matcher_t* out,
                                                  const const_graphkiln_matcher_t* parts, size_t count) {
  return give(out, [&] { return match::none_of(matchers_in(parts, count)); });
}

graphkiln_status graphkiln_matcher_with(graphkiln_matcher_t* out, const_graphkiln_matcher_t matcher,
                                        const const_graphkiln_matcher_t* parts, size_t count) {
  return give(out, [&] { return deref(matcher).matcher.with(matchers_in(parts, count)); });
}

graphkiln_status graphkiln_matcher_bind(graphkiln_matcher_t* out, const_graphkiln_matcher_t matcher,
                                        const char* name) {
  return give(out, [&] { return deref(matcher).matcher.bind(to_text(name)); });
}

graphkiln_status graphkiln_matcher_match(graphkiln_bindings_t* out, const_graphkiln_matcher_t matcher,
                                         const_graphkiln_instruction_t instruction) {
  return answer(out, [&]() -> graphkiln_bindings* {
    if (deref(instruction).node->is_removed) return nullptr;
    const std::optional<match::Captures> captures = deref(matcher).matcher.match(instruction->node);
    if (!captures) return nullptr;
    graphkiln_bindings bindings;
    for (const auto& [name, value] : captures->entries()) {
      bindings.names.push_back(name);
      bindings.instructions.push_back({instruction->listing, &node_of(value)});
    }
    return new graphkiln_bindings(std::move(bindings));
  });
}

graphkiln_status graphkiln_bindings_size(size_t* out, const_graphkiln_bindings_t bindings) {
  return answer(out, [&] { return deref(bindings).names.size(); });
}

graphkiln_status graphkiln_bindings_get(const_graphkiln_instruction_t* out,
                                        const_graphkiln_bindings_t bindings, size_t index) {
  return answer(out, [&] { return &item_at(deref(bindings).instructions, index); });
}

graphkiln_status graphkiln_bindings_get_name(const char** out, const_graphkiln_bindings_t bindings,
                                             size_t index) {
  return answer(out, [&] { return item_at(deref(bindings).names, index).c_str(); });
}
