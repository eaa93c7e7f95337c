// Half precision, as a storage format.
#pragma once

#include <graphkiln/cpp/program.hpp>

namespace graphkiln {

/// The operators to narrow, such as "dot" or "add".
struct quantize_op_names : GRAPHKILN_HANDLE_BASE(quantize_op_names) {
  using handle::handle;
  quantize_op_names() : handle(detail::ask(graphkiln_quantize_op_names_create)) {}

  void add(const std::string& name) {
    detail::check(graphkiln_quantize_op_names_add(get_handle_ptr(), name.c_str()));
  }
};

inline void quantize_fp16(const program& p) { detail::check(graphkiln_quantize_fp16(p.get_handle_ptr())); }
inline void quantize_bf16(const program& p) { detail::check(graphkiln_quantize_bf16(p.get_handle_ptr())); }

inline void quantize_fp16(const program& p, const quantize_op_names& names) {
  detail::check(graphkiln_quantize_fp16_with_op_names(p.get_handle_ptr(), names.get_handle_ptr()));
}
inline void quantize_bf16(const program& p, const quantize_op_names& names) {
  detail::check(graphkiln_quantize_bf16_with_op_names(p.get_handle_ptr(), names.get_handle_ptr()));
}

}  // namespace graphkiln
