// What passes between the emulator and the kernels that it loads.
#pragma once

namespace gk::emulator {

struct Position {
  unsigned x;
  unsigned y;
  unsigned z;
};

enum class MatrixInstruction : unsigned char { mma, mfma_half, mfma_single, wmma_gfx11, wmma_gfx12 };

/// In an offer for one of AMD's matrix instructions, where the second operand starts.
inline constexpr int kOperandWords = 8;

/// What one thread offers its warp.
struct Offer {
  unsigned words[2 * kOperandWords];
};

/// The running thread's view of its block.
class Machine {
 public:
  Position thread{};
  Position block{};
  Position block_size{};
  Position grid_size{};
  int lane = 0;
  int warp_size = 0;
  unsigned char* shared_memory = nullptr;
  bool has_waited = false;  ///< Whether any thread of the launch has called wait_for_inputs().

  /// Waits for this many threads, or with 0 for all that are running. Returns whether any passed true.
  virtual bool barrier(int number, int threads, bool flag) = 0;
  /// Waits for the warp, and returns the offers of all its lanes.
  virtual const Offer* exchange(const Offer& offer) = 0;
  virtual void multiply(MatrixInstruction instruction, float* c, const Offer& fragments, bool is_bf16) = 0;
  /// The one array of shared memory that a kernel may declare.
  virtual unsigned char* declare_shared_memory(int bytes) = 0;
  /// A null source gives zeros. The destination is garbage until the copy is waited for.
  virtual void start_copy(void* destination, const void* source, int bytes) = 0;
  virtual void commit_copies() = 0;
  virtual void wait_for_copies(int pending) = 0;

  virtual float from_half(unsigned short bits, bool is_bf16) const = 0;
  virtual unsigned short to_half(float value, bool is_bf16) const = 0;
  virtual unsigned long long nanoseconds() const = 0;

 protected:
  ~Machine() = default;
};

/// A kernel's exported symbol.
struct Entry {
  void (*run)(Machine& machine, const void* params);
  unsigned long params_bytes;
  int max_threads;
  int warp_size;
};

}  // namespace gk::emulator
