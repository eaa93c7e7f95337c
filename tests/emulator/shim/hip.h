// What hipRTC gives a kernel, for the host. With it, src/targets/hip/device/intrinsics.cuh compiles as it is.
#pragma once

#include "language.h"

#define GK_DYNAMIC_SHARED(name) u8* name = machine->shared_memory
#define GK_FIXED_SHARED(name, bytes) u8* name = machine->declare_shared_memory(bytes)

namespace gk::gpu::device {

inline u64 wall_clock64() { return machine->nanoseconds(); }
inline f32 __builtin_amdgcn_exp2f(f32 x) { return flushed(exp2f(x)); }
inline f32 __builtin_amdgcn_rcpf(f32 x) { return flushed(1 / flushed(x)); }

template <emulator::MatrixInstruction Instruction, bool IsBf16, int OperandBytes, int SumBytes, class Operand,
          class Sums>
Sums multiply_on_host(const Operand& a, const Operand& b, Sums sums) {
  static_assert(sizeof(Operand) == OperandBytes && sizeof(Sums) == SumBytes);
  emulator::Offer offer;
  memcpy(offer.words, &a, sizeof(a));
  memcpy(offer.words + emulator::kOperandWords, &b, sizeof(b));
  machine->multiply(Instruction, reinterpret_cast<f32*>(&sums), offer, IsBf16);
  return sums;
}

#define GK_MATRIX_BUILTIN(name, instruction, ...)                                               \
  template <class Operand, class Sums, class... Modifiers>                                      \
  Sums __builtin_amdgcn_##name(const Operand& a, const Operand& b, Sums sums, Modifiers...) {   \
    return multiply_on_host<emulator::MatrixInstruction::instruction, __VA_ARGS__>(a, b, sums); \
  }
GK_MATRIX_BUILTIN(mfma_f32_16x16x16f16, mfma_half, false, 8, 16)
GK_MATRIX_BUILTIN(mfma_f32_16x16x16bf16_1k, mfma_half, true, 8, 16)
GK_MATRIX_BUILTIN(mfma_f32_16x16x4f32, mfma_single, false, 4, 16)
GK_MATRIX_BUILTIN(wmma_f32_16x16x16_f16_w32, wmma_gfx11, false, 32, 32)
GK_MATRIX_BUILTIN(wmma_f32_16x16x16_bf16_w32, wmma_gfx11, true, 32, 32)
GK_MATRIX_BUILTIN(wmma_f32_16x16x16_f16_w32_gfx12, wmma_gfx12, false, 16, 32)
GK_MATRIX_BUILTIN(wmma_f32_16x16x16_bf16_w32_gfx12, wmma_gfx12, true, 16, 32)
#undef GK_MATRIX_BUILTIN

}  // namespace gk::gpu::device
