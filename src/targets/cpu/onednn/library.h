// The part of oneDNN 3's C interface that is used, opened at run time. Building needs none of its files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "targets/cpu/threads.h"

namespace gk::cpu::onednn {

using Status = int;
using Handle = void*;
using Numbers = const std::int64_t*;

inline constexpr Status kSuccess = 0;
inline constexpr int kBfloat16 = 2;
inline constexpr int kFloat = 3;
inline constexpr int kInt8 = 5;
inline constexpr int kUint8 = 6;
inline constexpr int kAnyLayout = 1;
inline constexpr int kInference = 96;
inline constexpr int kDirectConvolution = 1;
inline constexpr int kUserScratchpad = 1;
inline constexpr unsigned kInOrder = 1;

enum class Algorithm : std::int32_t {
  linear = 0x26,
  clip = 0x2e,
  round = 0x32,
  add = 0x1fff0,
  multiply = 0x1fff1
};

enum class Query : std::int32_t {
  implementation = 8,
  strides = 14,
  weights = 131,
  scratchpad = 136,
  argument = 255,
  block_count = 263,
  block_sizes = 264,
  block_axes = 265,
};

struct Argument {
  enum Role : std::int32_t {
    kSource = 1,
    kSecondSource = 2,
    kDestination = 17,
    kWeights = 33,
    kBias = 41,
    kScratchpad = 80,
    kScalesOf = 4096
  };
  std::int32_t role;
  Handle memory;
};

/// Each function is oneDNN's `dnnl_` function of that name.
struct Library {
  Status (*memory_desc_create_with_strides)(Handle* desc, int rank, Numbers dims, int type, Numbers strides);
  Status (*memory_desc_create_with_tag)(Handle* desc, int rank, Numbers dims, int type, int tag);
  Status (*memory_desc_query)(Handle desc, Query what, void* result);
  std::size_t (*memory_desc_get_size)(Handle desc);
  Status (*memory_desc_destroy)(Handle desc);
  Status (*memory_create)(Handle* memory, Handle desc, Handle engine, void* address);
  Status (*memory_destroy)(Handle memory);
  Status (*primitive_attr_create)(Handle* attributes);
  Status (*primitive_attr_set_scratchpad_mode)(Handle attributes, int mode);
  Status (*primitive_attr_set_scales_mask)(Handle attributes, int role, int mask);
  Status (*primitive_attr_set_post_ops)(Handle attributes, Handle steps);
  Status (*post_ops_create)(Handle* steps);
  Status (*post_ops_append_eltwise)(Handle steps, Algorithm algorithm, float alpha, float beta);
  Status (*post_ops_append_binary)(Handle steps, Algorithm algorithm, Handle operand);
  Status (*post_ops_destroy)(Handle steps);
  Status (*primitive_attr_destroy)(Handle attributes);
  Status (*matmul_primitive_desc_create)(Handle* plan, Handle engine, Handle a, Handle b, Handle bias,
                                         Handle out, Handle attributes);
  Status (*convolution_forward_primitive_desc_create)(Handle* plan, Handle engine, int purpose, int algorithm,
                                                      Handle x, Handle w, Handle bias, Handle out,
                                                      Numbers strides, Numbers gaps, Numbers before,
                                                      Numbers after, Handle attributes);
  Status (*reorder_primitive_desc_create)(Handle* plan, Handle from, Handle from_engine, Handle to,
                                          Handle to_engine, Handle attributes);
  Status (*primitive_desc_query)(Handle plan, Query what, int index, void* result);
  Handle (*primitive_desc_query_md)(Handle plan, Query what, int index);
  Status (*primitive_desc_destroy)(Handle plan);
  Status (*primitive_create)(Handle* primitive, Handle plan);
  Status (*primitive_execute)(Handle primitive, Handle stream, int count, const Argument* arguments);
  Status (*primitive_destroy)(Handle primitive);
  Status (*stream_create)(Handle* stream, Handle engine, unsigned flags);
  Status (*stream_destroy)(Handle stream);

  Handle engine;
  TeamLauncher team;  ///< Of its OpenMP run time. Null if it was built for another.
};

/// Loads it on first use. Gives null, and the reason, if there is none.
const Library* find_library(std::string& why_not);

using Owned = std::unique_ptr<void, Status (*)(Handle)>;

/// The object that `create` makes from the arguments, or null if oneDNN declines.
template <class... Parameters, class... Arguments>
Owned make(Status (*create)(Handle*, Parameters...), Status (*destroy)(Handle), Arguments... arguments) {
  Handle handle = nullptr;
  return {create(&handle, arguments...) == kSuccess ? handle : nullptr, destroy};
}

}  // namespace gk::cpu::onednn
