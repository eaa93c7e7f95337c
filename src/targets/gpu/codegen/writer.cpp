#include "targets/gpu/codegen/writer.h"

#include <array>

namespace gk::gpu {

void Writer::add(std::string_view line) {
  text_.append(2 * static_cast<std::size_t>(depth_), ' ').append(line).push_back('\n');
}

void Writer::open(std::string_view head) {
  add(head.empty() ? "{" : format("{} {{", head));
  ++depth_;
}

void Writer::close(std::string_view tail) {
  --depth_;
  add(tail);
}

std::string_view value_type(DType type) {
  static constexpr std::array<std::string_view, 13> kNames = {
      "bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f16", "bf16", "f32", "f64"};
  return is_coded(type) ? "u8" : kNames[static_cast<std::size_t>(type)];
}

std::string_view stored_type(DType type) { return type == DType::boolean ? "u8" : value_type(type); }

std::string identity_of(ir::Fn fn, DType type) {
  if (fn == ir::Fn::min) return format("highest<{}>()", value_type(type));
  if (fn == ir::Fn::max) return format("lowest<{}>()", value_type(type));
  return format("{}({})", value_type(type), fn == ir::Fn::mul ? 1 : 0);
}

std::string merge_of(ir::Fn fn) { return format("[](auto a, auto b) {{ return fn::{}(a, b); }}", fn); }

}  // namespace gk::gpu
