#include "targets/cuda/cublas.h"

#include <algorithm>
#include <compare>
#include <optional>

#include "base/error.h"
#include "targets/cuda/driver.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/libraries.h"
#include "targets/cuda/plan_cache.h"

namespace gk::cuda::cublas {
namespace {

GK_CUBLAS_CONSTANTS(GK_DEFINE_CONSTANT)

using Owned = std::shared_ptr<void>;

struct Api {
  GK_CUBLAS_FUNCTIONS(GK_DECLARE_FUNCTION)
  void* handle = nullptr;
  std::string missing;
};

void check(int status) {
  if (status != 0) fail(ErrorKind::device, "cuBLASLt failed with status {}.", status);
}

Api load() {
  Api api;
  try {
    const SharedLibrary library =
        open_library({"cuBLASLt", versioned_files("libcublasLt.so", driver_api().version), "cublas",
                      "It comes with the CUDA toolkit."});
    GK_CUBLAS_FUNCTIONS(GK_BIND_FUNCTION)
    check(api.cublasLtCreate(&api.handle));
  } catch (const Error& error) {
    api.missing = error.what();
  }
  return api;
}

/// A handle serves one device.
const Api& api() { return for_current_device<Api>(load); }

/// Column-major, so each is the transpose of graphkiln's: out' = b' a'.
struct Matrix {
  DType type = DType::f32;
  bool transposed = false;
  std::int64_t rows = 0;  ///< As stored.
  std::int64_t columns = 0;
  std::int64_t column_stride = 0;
  std::int64_t batch_stride = 0;
  std::uint32_t alignment = 0;
  auto operator<=>(const Matrix&) const = default;
};

struct Problem {
  Matrix b;
  Matrix a;
  Matrix residual;
  Matrix out;
  std::int32_t batches = 1;
  std::uint32_t epilogue = 0;
  bool has_residual = false;
  int count = 1;
  auto operator<=>(const Problem&) const = default;
};

/// Nothing if the two batch axes are not one, or rows overlap.
std::optional<Matrix> matrix_of(const kir::View& view, const Bindings& sizes) {
  const Ints dims = sizes(view.dims);
  const Ints strides = sizes(view.strides);
  if (dims[0] > 1 && dims[1] > 1 && strides[0] != dims[1] * strides[1]) return std::nullopt;
  const bool transposed = dims[3] > 1 && strides[3] != 1;
  const std::size_t dense = transposed ? 2 : 3;
  const std::size_t other = transposed ? 3 : 2;
  const Matrix matrix{view.type,
                      transposed,
                      dims[dense],
                      dims[other],
                      dims[other] > 1 ? strides[other] : dims[dense],
                      dims[1] > 1   ? strides[1]
                      : dims[0] > 1 ? strides[0]
                                    : 0,
                      static_cast<std::uint32_t>(gpu::alignment_of(view, sizes, 256))};
  const bool fits = matrix.rows > 0 && matrix.columns > 0 && (matrix.rows == 1 || strides[dense] == 1) &&
                    matrix.column_stride >= matrix.rows && matrix.batch_stride >= 0;
  return fits ? std::optional(matrix) : std::nullopt;
}

std::optional<std::uint32_t> epilogue_code(const kir::SimpleEpilogue& epilogue, const Bindings& sizes) {
  std::uint32_t code = 0;
  if (epilogue.bias) {
    if (epilogue.bias->type != epilogue.out.type || gpu::alignment_of(*epilogue.bias, sizes, 16) != 16)
      return std::nullopt;
    code |= CUBLASLT_EPILOGUE_BIAS;
  }
  if (epilogue.activation == ir::Fn::relu) return code | CUBLASLT_EPILOGUE_RELU;
  // Its tanh is the hardware's, which is good enough only for half precision.
  if (epilogue.activation == ir::Fn::gelu_tanh && is_half(epilogue.out.type))
    return code | CUBLASLT_EPILOGUE_GELU;
  if (epilogue.activation) return std::nullopt;
  return code != 0 ? code : CUBLASLT_EPILOGUE_DEFAULT;
}

std::optional<Problem> problem_of(const kir::Matmul& matmul, const kir::SimpleEpilogue& epilogue,
                                  const Bindings& sizes, int count) {
  const auto a = matrix_of(matmul.a, sizes);
  const auto b = matrix_of(matmul.b, sizes);
  const auto out = matrix_of(epilogue.out, sizes);
  const auto residual = epilogue.residual ? matrix_of(*epilogue.residual, sizes) : out;
  const auto code = epilogue_code(epilogue, sizes);
  const std::int64_t batches = sizes(matmul.a.dims[0]) * sizes(matmul.a.dims[1]);
  if (!a || !b || !out || !residual || !code || residual->type != out->type || batches > 65535)
    return std::nullopt;
  if (out->type != a->type && out->type != DType::f32) return std::nullopt;
  return Problem{
      *b,   *a, *residual, *out, static_cast<std::int32_t>(batches), *code, epilogue.residual.has_value(),
      count};
}

template <class T>
void set(int (*setter)(void*, int, const void*, std::size_t), const Owned& object, int attribute, T value) {
  check(setter(object.get(), attribute, &value, sizeof(T)));
}

Owned make_layout(const Matrix& matrix, std::int32_t batches) {
  const int type = matrix.type == DType::f32   ? CUDA_R_32F
                   : matrix.type == DType::f16 ? CUDA_R_16F
                                               : CUDA_R_16BF;
  void* handle = nullptr;
  check(api().cublasLtMatrixLayoutCreate(&handle, type, matrix.rows, matrix.columns, matrix.column_stride));
  Owned layout(handle, api().cublasLtMatrixLayoutDestroy);
  set(api().cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batches);
  set(api().cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
      matrix.batch_stride);
  return layout;
}

/// The library's objects for one call.
struct Descriptors {
  Descriptors(const Problem& problem, const void* bias)
      : b(make_layout(problem.b, problem.batches)),
        a(make_layout(problem.a, problem.batches)),
        residual(make_layout(problem.residual, problem.batches)),
        out(make_layout(problem.out, problem.batches)) {
    void* handle = nullptr;
    // This compute type never rounds fp32 operands to TF32.
    check(api().cublasLtMatmulDescCreate(&handle, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    operation = Owned(handle, api().cublasLtMatmulDescDestroy);
    const auto setter = api().cublasLtMatmulDescSetAttribute;
    set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA, std::int32_t{problem.b.transposed});
    set(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB, std::int32_t{problem.a.transposed});
    set(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);
    set(setter, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
  }

  Owned b;
  Owned a;
  Owned residual;
  Owned out;
  Owned operation;
};

Owned make_preference(const Problem& problem) {
  void* handle = nullptr;
  check(api().cublasLtMatmulPreferenceCreate(&handle));
  Owned preference(handle, api().cublasLtMatmulPreferenceDestroy);
  const auto setter = api().cublasLtMatmulPreferenceSetAttribute;
  set(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{32} << 20);
  // Partial sums never go through half precision.
  set(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.b.alignment);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.a.alignment);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.residual.alignment);
  set(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.out.alignment);
  return preference;
}

void run(const Problem& problem, const Suggestion& suggestion, const gpu::LibraryOperands& operands,
         void* stream) {
  const Descriptors d(problem, operands.bias);
  const float alpha = 1;
  const float beta = problem.has_residual ? 1 : 0;
  check(api().cublasLtMatmul(
      api().handle, d.operation.get(), &alpha, operands.second, d.b.get(), operands.first, d.a.get(), &beta,
      problem.has_residual ? operands.residual : operands.out, d.residual.get(), operands.out, d.out.get(),
      suggestion.algorithm, operands.workspace, suggestion.workspace_bytes, stream));
}

std::vector<gpu::Algorithm> plan(const Problem& problem) {
  // The heuristic looks only at whether there is a bias, and at its alignment.
  alignas(16) static constexpr float kAnyBias = 0;
  const Descriptors d(problem, (problem.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? &kAnyBias : nullptr);
  std::vector<Suggestion> suggestions(problem.count);
  int found = 0;
  if (api().cublasLtMatmulAlgoGetHeuristic(api().handle, d.operation.get(), d.b.get(), d.a.get(),
                                           d.residual.get(), d.out.get(), make_preference(problem).get(),
                                           problem.count, suggestions.data(), &found) != 0) {
    return {};
  }
  std::vector<gpu::Algorithm> algorithms;
  for (const Suggestion& suggestion : std::span(suggestions).first(found)) {
    if (suggestion.status != 0) continue;
    algorithms.push_back(
        {algorithms.empty() ? "cuBLASLt" : format("cuBLASLt, choice {}", algorithms.size() + 1),
         suggestion.workspace_bytes,
         [problem, suggestion](const gpu::LibraryOperands& operands, void* stream) {
           run(problem, suggestion, operands, stream);
         }});
  }
  return algorithms;
}

}  // namespace

std::string why_unavailable() { return api().missing; }

gpu::Planner make_planner(const kir::Matmul& matmul) {
  return [matmul](const kir::SimpleEpilogue& epilogue, const Bindings& sizes, int count) {
    auto& cache = for_current_device<PlanCache<Problem>>([] { return PlanCache<Problem>(); });
    const auto problem = problem_of(matmul, epilogue, sizes, count);
    if (!problem || !api().missing.empty()) return std::vector<gpu::Algorithm>();
    return cache.find_or_plan(*problem, [&] { return plan(*problem); });
  };
}

}  // namespace gk::cuda::cublas
