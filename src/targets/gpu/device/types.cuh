// Plain types for kernel parameters. Host code includes this too.
#pragma once

namespace gk::gpu::device {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// Half precision is only stored: see `widen` and `narrow` in the prelude.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

/// A divisor, with the numbers that turn division of 31-bit values into a multiplication.
struct Divisor {
  i64 value;
  u32 multiplier;
  u32 shift;
};

struct alignas(64) TensorMap {
  u64 opaque[16];
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

}  // namespace gk::gpu::device
