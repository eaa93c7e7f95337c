// Matrix products on cuBLASLt or hipBLASLt, whose functions differ only in their names and some constants.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/shared_library.h"
#include "targets/gpu/library_step.h"

// X(name, parameters...) for each function, with the library's prefix before each name.
#define GK_BLAS_LT_FUNCTIONS(X, prefix)                                                                \
  X(prefix##Create, void**)                                                                            \
  X(prefix##MatmulDescCreate, void**, int, int)                                                        \
  X(prefix##MatmulDescSetAttribute, void*, int, const void*, std::size_t)                              \
  X(prefix##MatmulDescDestroy, void*)                                                                  \
  X(prefix##MatrixLayoutCreate, void**, int, std::uint64_t, std::uint64_t, std::int64_t)               \
  X(prefix##MatrixLayoutSetAttribute, void*, int, const void*, std::size_t)                            \
  X(prefix##MatrixLayoutDestroy, void*)                                                                \
  X(prefix##MatmulPreferenceCreate, void**)                                                            \
  X(prefix##MatmulPreferenceSetAttribute, void*, int, const void*, std::size_t)                        \
  X(prefix##MatmulPreferenceDestroy, void*)                                                            \
  X(prefix##MatmulAlgoGetHeuristic, void*, void*, void*, void*, void*, void*, void*, int, void*, int*) \
  X(prefix##Matmul, void*, void*, const void*, const void*, void*, const void*, void*, const void*,    \
    const void*, void*, void*, void*, const void*, void*, std::size_t, void*)

namespace gk::gpu::blas_lt {

// These have the same values in both libraries.
inline constexpr int kFloat = 0;
inline constexpr int kHalf = 2;
inline constexpr int kBrainHalf = 14;
inline constexpr std::uint32_t kNoEpilogue = 1;
inline constexpr std::uint32_t kRelu = 2;
inline constexpr std::uint32_t kBias = 4;
inline constexpr std::uint32_t kGelu = 32;
inline constexpr int kMostWorkspaceAttribute = 1;

/// What follows the algorithm in a result of the heuristic.
struct Verdict {
  std::size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

/// What sets a library apart.
struct Dialect {
  const char* title;   ///< As "cuBLASLt".
  const char* prefix;  ///< As "cublasLt".
  std::size_t algorithm_bytes;
  int true_fp32;  ///< The compute type that never rounds operands.
  int as_stored;  ///< The operation that leaves a matrix as it is. The next one transposes it.

  // Attributes.
  int first_operation;
  int second_operation;
  int epilogue;
  int bias_pointer;
  int batch_count;
  int batch_stride;
  /// Of preferences, the first of four that give the operands' alignments; or 0 if the library has none, and
  /// is then given only operands aligned to 16 bytes.
  int first_alignment = 0;
  /// Further preferences, each with its value.
  std::vector<std::pair<int, std::uint32_t>> preferences;
};

class Library {
 public:
  /// Binds the functions of what `open` gives, and makes a handle for the device that is current.
  Library(SharedLibrary (*open)(), Dialect dialect);

  /// Empty if that succeeded.
  const std::string& why_unavailable() const { return missing_; }

  /// As a Planner does. The device must be current, and the library must outlive the algorithms.
  std::vector<Algorithm> plan(const kir::Matmul& matmul, const kir::SimpleEpilogue& epilogue,
                              const Bindings& sizes, int count) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
  std::string missing_;
};

}  // namespace gk::gpu::blas_lt
