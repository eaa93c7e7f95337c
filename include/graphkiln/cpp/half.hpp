// Half precision, as a storage format.
#pragma once

#include <graphkiln/cpp/program.hpp>

namespace graphkiln {

inline void quantize_fp16(const program& p) { detail::check(graphkiln_quantize_fp16(p.get_handle_ptr())); }
inline void quantize_bf16(const program& p) { detail::check(graphkiln_quantize_bf16(p.get_handle_ptr())); }

}  // namespace graphkiln
