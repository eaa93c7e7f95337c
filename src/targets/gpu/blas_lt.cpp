#include "targets/gpu/blas_lt.h"

#include <algorithm>
#include <compare>
#include <cstring>
#include <optional>

#include "base/error.h"
#include "targets/gpu/function_table.h"
#include "targets/gpu/plan_cache.h"

namespace gk::gpu::blas_lt {
namespace {

using Owned = std::shared_ptr<void>;

struct Api {
  GK_BLAS_LT_FUNCTIONS(GK_DECLARE_FUNCTION, )
  Dialect dialect;
  void* handle = nullptr;

  void check(int status) const {
    if (status != 0) fail(ErrorKind::device, "{} failed with status {}.", dialect.title, status);
  }

  template <class T>
  void set(int (*setter)(void*, int, const void*, std::size_t), const Owned& object, int attribute,
           T value) const {
    check(setter(object.get(), attribute, &value, sizeof(T)));
  }
};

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
                      static_cast<std::uint32_t>(alignment_of(view, sizes, 256))};
  const bool fits = matrix.rows > 0 && matrix.columns > 0 && (matrix.rows == 1 || strides[dense] == 1) &&
                    matrix.column_stride >= matrix.rows && matrix.batch_stride >= 0;
  return fits ? std::optional(matrix) : std::nullopt;
}

std::optional<std::uint32_t> epilogue_code(const kir::SimpleEpilogue& epilogue, const Bindings& sizes) {
  std::uint32_t code = 0;
  if (epilogue.bias) {
    if (epilogue.bias->type != epilogue.out.type || alignment_of(*epilogue.bias, sizes, 16) != 16)
      return std::nullopt;
    code |= kBias;
  }
  if (epilogue.activation == ir::Fn::relu) return code | kRelu;
  // Its tanh is the hardware's, which is good enough only for half precision.
  if (epilogue.activation == ir::Fn::gelu_tanh && is_half(epilogue.out.type)) return code | kGelu;
  if (epilogue.activation) return std::nullopt;
  return code != 0 ? code : kNoEpilogue;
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

Owned make_layout(const Api& api, const Matrix& matrix, std::int32_t batches) {
  const int type = matrix.type == DType::f32 ? kFloat : matrix.type == DType::f16 ? kHalf : kBrainHalf;
  void* handle = nullptr;
  api.check(api.MatrixLayoutCreate(&handle, type, matrix.rows, matrix.columns, matrix.column_stride));
  Owned layout(handle, api.MatrixLayoutDestroy);
  api.set(api.MatrixLayoutSetAttribute, layout, api.dialect.batch_count, batches);
  api.set(api.MatrixLayoutSetAttribute, layout, api.dialect.batch_stride, matrix.batch_stride);
  return layout;
}

/// The library's objects for one call.
struct Descriptors {
  Descriptors(const Api& api, const Problem& problem, const void* bias)
      : b(make_layout(api, problem.b, problem.batches)),
        a(make_layout(api, problem.a, problem.batches)),
        residual(make_layout(api, problem.residual, problem.batches)),
        out(make_layout(api, problem.out, problem.batches)) {
    const Dialect& dialect = api.dialect;
    void* handle = nullptr;
    api.check(api.MatmulDescCreate(&handle, dialect.true_fp32, kFloat));
    operation = Owned(handle, api.MatmulDescDestroy);
    const auto setter = api.MatmulDescSetAttribute;
    api.set(setter, operation, dialect.first_operation, dialect.as_stored + int{problem.b.transposed});
    api.set(setter, operation, dialect.second_operation, dialect.as_stored + int{problem.a.transposed});
    api.set(setter, operation, dialect.epilogue, problem.epilogue);
    if (bias != nullptr) api.set(setter, operation, dialect.bias_pointer, bias);
  }

  Owned b;
  Owned a;
  Owned residual;
  Owned out;
  Owned operation;
};

/// Null if the library cannot be told how badly the operands are aligned.
Owned make_preference(const Api& api, const Problem& problem) {
  void* handle = nullptr;
  api.check(api.MatmulPreferenceCreate(&handle));
  Owned preference(handle, api.MatmulPreferenceDestroy);
  const auto setter = api.MatmulPreferenceSetAttribute;
  api.set(setter, preference, kMostWorkspaceAttribute, std::uint64_t{32} << 20);
  for (const auto& [attribute, value] : api.dialect.preferences)
    api.set(setter, preference, attribute, value);
  int attribute = api.dialect.first_alignment;
  for (const Matrix* matrix : {&problem.b, &problem.a, &problem.residual, &problem.out}) {
    if (attribute != 0) {
      api.set(setter, preference, attribute++, matrix->alignment);
    } else if (matrix->alignment < 16) {
      return nullptr;
    }
  }
  return preference;
}

void run(const Api& api, const Problem& problem, const void* algorithm, std::size_t workspace_bytes,
         const LibraryOperands& operands, void* stream) {
  const Descriptors d(api, problem, operands.bias);
  const float alpha = 1;
  const float beta = problem.has_residual ? 1 : 0;
  api.check(api.Matmul(api.handle, d.operation.get(), &alpha, operands.second, d.b.get(), operands.first,
                       d.a.get(), &beta, problem.has_residual ? operands.residual : operands.out,
                       d.residual.get(), operands.out, d.out.get(), algorithm, operands.workspace,
                       workspace_bytes, stream));
}

std::vector<Algorithm> algorithms_for(const Api& api, const Problem& problem) {
  // The heuristic looks only at whether there is a bias, and at its alignment.
  alignas(16) static constexpr float kAnyBias = 0;
  const Descriptors d(api, problem, (problem.epilogue & kBias) != 0 ? &kAnyBias : nullptr);
  const Owned preference = make_preference(api, problem);
  const std::size_t stride = api.dialect.algorithm_bytes + sizeof(Verdict);
  const auto results = std::make_shared<std::vector<std::byte>>(problem.count * stride);
  int found = 0;
  if (!preference || api.MatmulAlgoGetHeuristic(api.handle, d.operation.get(), d.b.get(), d.a.get(),
                                                d.residual.get(), d.out.get(), preference.get(),
                                                problem.count, results->data(), &found) != 0) {
    return {};
  }
  std::vector<Algorithm> algorithms;
  for (std::size_t at = 0; at < found * stride; at += stride) {
    Verdict verdict{};
    std::memcpy(&verdict, results->data() + at + api.dialect.algorithm_bytes, sizeof(verdict));
    if (verdict.status != 0) continue;
    algorithms.push_back(
        {algorithms.empty() ? api.dialect.title
                            : format("{}, choice {}", api.dialect.title, algorithms.size() + 1),
         verdict.workspace_bytes,
         [&api, problem, results, at, verdict](const LibraryOperands& operands, void* stream) {
           run(api, problem, results->data() + at, verdict.workspace_bytes, operands, stream);
         }});
  }
  return algorithms;
}

}  // namespace

struct Library::State {
  Api api;
  PlanCache<Problem> plans;
};

Library::Library(SharedLibrary (*open)(), Dialect dialect) : state_(std::make_shared<State>()) {
  Api& api = state_->api;
  api.dialect = std::move(dialect);
  try {
    const SharedLibrary library = open();
#define GK_BIND_PREFIXED(name, ...) library.bind(api.name, format("{}" #name, api.dialect.prefix).c_str());
    GK_BLAS_LT_FUNCTIONS(GK_BIND_PREFIXED, )
#undef GK_BIND_PREFIXED
    api.check(api.Create(&api.handle));
  } catch (const Error& error) {
    missing_ = error.what();
  }
}

std::vector<Algorithm> Library::plan(const kir::Matmul& matmul, const kir::SimpleEpilogue& epilogue,
                                     const Bindings& sizes, int count) const {
  const auto problem = problem_of(matmul, epilogue, sizes, count);
  if (!problem || !missing_.empty()) return {};
  return state_->plans.find_or_plan(*problem, [&] { return algorithms_for(state_->api, *problem); });
}

}  // namespace gk::gpu::blas_lt
