// Which lane and register hold which element. NVIDIA's layout is that of the PTX manual, and AMD's are those
// that its Matrix Instruction Calculator prints for D[i][j] += A[i][k] B[k][j].
#include "emulator/matrix_instructions.h"

#include <bit>
#include <cmath>

namespace gk::emulator {
namespace {

void add_mma(std::span<const Offer> warp, int lane, const float* halves, float* sums) {
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 * 4;
    const int column = (lane % 4 * 2 + i % 2) * 4;
    for (int pair = 0; pair < 8; ++pair) {
      const unsigned a = warp[row + pair % 4].words[i / 2 + pair / 4 * 2];
      const unsigned b = warp[column + pair % 4].words[4 + pair / 4];
      sums[i] += halves[a & 0xffff] * halves[b & 0xffff] + halves[a >> 16] * halves[b >> 16];
    }
  }
}

struct Place {
  int lane;
  int word;
};

/// Of A[line][k] or B[k][line]. The next k is in the upper half of an even one's word.
template <MatrixInstruction Instruction>
Place operand_place(int line, int k) {
  if (Instruction == MatrixInstruction::mfma_half) return {16 * (k / 4) + line, k / 2 % 2};
  if (Instruction == MatrixInstruction::wmma_gfx11) return {line, k / 2};
  return {16 * (k / 4 % 2) + line, 2 * (k / 8) + k / 2 % 2};
}

/// The i of a lane's sum. Its j is the lane modulo 16.
template <MatrixInstruction Instruction>
int row_of(int lane, int word) {
  if (Instruction == MatrixInstruction::wmma_gfx11) return 2 * word + lane / 16;
  return (Instruction == MatrixInstruction::wmma_gfx12 ? 8 : 4) * (lane / 16) + word;
}

template <MatrixInstruction Instruction>
void add_halves(std::span<const Offer> warp, int lane, const float* halves, float* sums) {
  for (int word = 0; word < 256 / std::ssize(warp); ++word) {
    for (int k = 0; k < 16; k += 2) {
      const Place in_a = operand_place<Instruction>(row_of<Instruction>(lane, word), k);
      const Place in_b = operand_place<Instruction>(lane % 16, k);
      const unsigned a = warp[in_a.lane].words[in_a.word];
      const unsigned b = warp[in_b.lane].words[kOperandWords + in_b.word];
      sums[word] += halves[a & 0xffff] * halves[b & 0xffff] + halves[a >> 16] * halves[b >> 16];
      // gfx11 needs each operand in both halves of the warp.
      if (Instruction == MatrixInstruction::wmma_gfx11 &&
          (a != warp[in_a.lane + 16].words[in_a.word] ||
           b != warp[in_b.lane + 16].words[kOperandWords + in_b.word]))
        sums[word] = NAN;
    }
  }
}

void add_singles(std::span<const Offer> warp, int lane, float* sums) {
  for (int word = 0; word < 4; ++word) {
    const int row = row_of<MatrixInstruction::mfma_single>(lane, word);
    for (int k = 0; k < 4; ++k) {
      sums[word] += std::bit_cast<float>(warp[16 * k + row].words[0]) *
                    std::bit_cast<float>(warp[16 * k + lane % 16].words[kOperandWords]);
    }
  }
}

}  // namespace

void add_products(MatrixInstruction instruction, std::span<const Offer> warp, int lane, const float* halves,
                  float* sums) {
  using enum MatrixInstruction;
  switch (instruction) {
    case mma: return add_mma(warp, lane, halves, sums);
    case mfma_half: return add_halves<mfma_half>(warp, lane, halves, sums);
    case mfma_single: return add_singles(warp, lane, sums);
    case wmma_gfx11: return add_halves<wmma_gfx11>(warp, lane, halves, sums);
    case wmma_gfx12: return add_halves<wmma_gfx12>(warp, lane, halves, sums);
  }
}

}  // namespace gk::emulator
