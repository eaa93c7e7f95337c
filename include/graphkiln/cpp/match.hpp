// Patterns over instructions, and rewriting with them. c/match.h says what each matcher means.
//
//   match::name("add")(match::args(match::name("@literal").bind("bias"), match::any()))
#pragma once

#include <graphkiln/cpp/module.hpp>
#include <map>

namespace graphkiln {
namespace match {

/// It is true if there was a match.
struct result {
  explicit operator bool() const { return root.get_handle_ptr() != nullptr; }
  const instruction& operator[](const std::string& name) const { return bound.at(name); }

  instruction root;
  std::map<std::string, instruction> bound;
};

struct matcher : GRAPHKILN_HANDLE_BASE(matcher) {
  using handle::handle;

  /// A matcher that asks for `parts` too.
  template <class... Parts>
  matcher operator()(const Parts&... parts) const {
    const std::vector<const_graphkiln_matcher_t> all{parts.get_handle_ptr()...};
    return matcher(detail::ask(graphkiln_matcher_with, get_handle_ptr(), all.data(), all.size()));
  }
  matcher bind(const std::string& name) const {
    return matcher(detail::ask(graphkiln_matcher_bind, get_handle_ptr(), name.c_str()));
  }

  result match(const instruction& root) const {
    const graphkiln_bindings_t bindings =
        detail::ask(graphkiln_matcher_match, get_handle_ptr(), root.get_handle_ptr());
    if (bindings == nullptr) return {};
    const std::shared_ptr<graphkiln_bindings> owner(bindings, graphkiln_bindings_destroy);
    result found{root, {}};
    for (std::size_t i = 0; i < detail::ask(graphkiln_bindings_size, bindings); ++i) {
      found.bound.emplace(detail::ask(graphkiln_bindings_get_name, bindings, i),
                          instruction(detail::ask(graphkiln_bindings_get, bindings, i), owner));
    }
    return found;
  }
};

}  // namespace match

namespace detail {

inline match::matcher combine(decltype(graphkiln_matcher_create_args)* create,
                              const std::vector<const_graphkiln_matcher_t>& parts) {
  return match::matcher(ask(create, parts.data(), parts.size()));
}

}  // namespace detail

namespace match {

inline matcher any() { return matcher(detail::ask(graphkiln_matcher_create_any)); }
inline matcher name(const std::string& name) {
  return matcher(detail::ask(graphkiln_matcher_create_name, name.c_str()));
}
inline matcher used_once() { return matcher(detail::ask(graphkiln_matcher_create_used_once)); }
inline matcher standard_shape() { return matcher(detail::ask(graphkiln_matcher_create_standard_shape)); }
/// As `arg(0)(name("relu"))`.
inline matcher arg(std::size_t index) { return matcher(detail::ask(graphkiln_matcher_create_arg, index)); }
/// As `either_arg(0, 1)(a, b)`.
inline matcher either_arg(std::size_t first, std::size_t second) {
  return matcher(detail::ask(graphkiln_matcher_create_either_arg, first, second));
}

template <class... Parts>
matcher args(const Parts&... parts) {
  return detail::combine(graphkiln_matcher_create_args, {parts.get_handle_ptr()...});
}
template <class... Parts>
matcher any_of(const Parts&... parts) {
  return detail::combine(graphkiln_matcher_create_any_of, {parts.get_handle_ptr()...});
}
template <class... Parts>
matcher all_of(const Parts&... parts) {
  return detail::combine(graphkiln_matcher_create_all_of, {parts.get_handle_ptr()...});
}
template <class... Parts>
matcher none_of(const Parts&... parts) {
  return detail::combine(graphkiln_matcher_create_none_of, {parts.get_handle_ptr()...});
}

/// Offers `rule` the result of each match among the instructions that the module has now, inputs first. It
/// gives the instruction to put in place of the root, or the root to leave it. Returns how many were
/// replaced.
template <class Rule>
std::size_t rewrite(graphkiln::module m, const matcher& pattern, Rule rule) {
  std::size_t count = 0;
  for (const instruction& root : m.get_instructions()) {
    const result found = pattern.match(root);
    const instruction replacement = found ? instruction(rule(found)) : root;
    if (replacement == root) continue;
    m.replace_instruction(root, replacement);
    ++count;
  }
  return count;
}

}  // namespace match
}  // namespace graphkiln
