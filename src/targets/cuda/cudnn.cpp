#include "targets/cuda/cudnn.h"

#include <algorithm>
#include <array>
#include <compare>
#include <optional>

#include "base/error.h"
#include "targets/cuda/driver.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/libraries.h"
#include "targets/gpu/plan_cache.h"

namespace gk::cuda::cudnn {
namespace {

GK_CUDNN_CONSTANTS(GK_DEFINE_CONSTANT)

constexpr std::int64_t kMostWorkspaceBytes = std::int64_t{256} << 20;

struct Api {
  GK_CUDNN_FUNCTIONS(GK_DECLARE_FUNCTION)
  void* handle = nullptr;
  std::string missing;
};

void check(int status) {
  if (status != 0) fail(ErrorKind::device, "cuDNN failed with status {}.", status);
}

Api load() {
  Api api;
  try {
    const SharedLibrary library = open_library(
        {"cuDNN 9",
         {"libcudnn.so.9"},
         "cudnn",
         format("To get it, run: pip install nvidia-cudnn-cu{}", std::min(driver_api().version / 1000, 13))});
    GK_CUDNN_FUNCTIONS(GK_BIND_FUNCTION)
    check(api.cudnnCreate(&api.handle));
  } catch (const Error& error) {
    api.missing = error.what();
  }
  return api;
}

/// A handle serves one device.
const Api& api() { return for_current_device<Api>(load); }

/// The library's one handle serves one thread at a time.
std::mutex handle_mutex;

/// An object of the backend interface, which keeps those that it was made from alive.
class Descriptor {
 public:
  explicit Descriptor(int kind) {
    void* handle = nullptr;
    check(api().cudnnBackendCreateDescriptor(kind, &handle));
    handle_ = {handle, api().cudnnBackendDestroyDescriptor};
  }

  template <class T>
  Descriptor& set_all(int attribute, int type, const std::vector<T>& values) {
    check(api().cudnnBackendSetAttribute(get(), attribute, type, static_cast<std::int64_t>(values.size()),
                                         values.data()));
    return *this;
  }
  template <class T>
  Descriptor& set(int attribute, int type, T value) {
    return set_all(attribute, type, std::vector<T>{value});
  }
  Descriptor& set(int attribute, const Ints& values) { return set_all(attribute, CUDNN_TYPE_INT64, values); }
  Descriptor& set(int attribute, const std::vector<Descriptor>& parts) {
    parts_.insert(parts_.end(), parts.begin(), parts.end());
    return set_all(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(parts));
  }

  bool is_supported() const { return api().cudnnBackendFinalize(get()) == 0; }
  const Descriptor& finished() const {
    check(api().cudnnBackendFinalize(get()));
    return *this;
  }

  template <class T>
  std::vector<T> read(int attribute, int type, std::vector<T> room) const {
    std::int64_t count = 0;
    check(api().cudnnBackendGetAttribute(get(), attribute, type, static_cast<std::int64_t>(room.size()),
                                         &count, room.data()));
    room.resize(std::min<std::size_t>(count, room.size()));
    return room;
  }
  std::int64_t integer(int attribute) const { return read(attribute, CUDNN_TYPE_INT64, Ints(1)).at(0); }
  std::vector<Descriptor> parts(int attribute, int kind, std::size_t most) const {
    std::vector<Descriptor> found;
    while (found.size() < most) found.emplace_back(kind).parts_.push_back(*this);
    const std::size_t count = read(attribute, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(found)).size();
    found.erase(found.begin() + static_cast<std::ptrdiff_t>(count), found.end());
    return found;
  }

  void* get() const { return handle_.get(); }

 private:
  static std::vector<void*> handles_of(const std::vector<Descriptor>& descriptors) {
    std::vector<void*> handles;
    for (const Descriptor& descriptor : descriptors) handles.push_back(descriptor.get());
    return handles;
  }

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> handle_;
};

/// [n, c, space...], with at least two axes of space.
struct Array {
  DType type = DType::f32;
  Ints dims;
  Ints strides;
  std::int64_t alignment = 16;
  auto operator<=>(const Array&) const = default;
};

struct Problem {
  Array x;
  Array w;
  Array out;
  std::optional<Array> bias;
  std::optional<Array> residual;
  bool relu = false;
  Ints strides;
  Ints dilations;
  Ints before;
  Ints after;
  int count = 1;
  auto operator<=>(const Problem&) const = default;
};

enum TensorId : std::uint8_t { kX = 1, kW, kOut, kBias, kResidual, kFirstVirtual };

/// Channels last, around a pixel stride. The library infers layouts from strides, also those of axes of
/// size 1.
Array array_of(const kir::View& view, const Bindings& sizes, Ints dims, std::int64_t pixel_stride) {
  if (dims.size() == 3) dims.insert(dims.begin() + 2, 1);
  Ints strides(dims.size(), 1);
  std::int64_t stride = std::max(pixel_stride, dims[1]);
  for (std::size_t axis = dims.size(); axis-- > 2; stride *= dims[axis]) strides[axis] = stride;
  strides[0] = stride;
  return {view.type, std::move(dims), std::move(strides), gpu::alignment_of(view, sizes, 16)};
}

std::int64_t pixel_stride_of(const kir::View& x, const Bindings& sizes) {
  for (std::size_t axis = x.dims.size(); axis-- > 0;) {
    if (axis != 1 && sizes(x.dims[axis]) > 1) return sizes(x.strides[axis]);
  }
  return 0;
}

std::optional<Problem> problem_of(const kir::Conv& conv, const kir::SimpleEpilogue& epilogue,
                                  const Bindings& sizes, int count) {
  if (epilogue.activation && epilogue.activation != ir::Fn::relu) return std::nullopt;
  Ints out = {sizes(conv.x.dims[0]), sizes(conv.w.dims[0])};
  for (const Expr size : conv.out) out.push_back(sizes(size));
  const auto spatial = [](Ints values, std::int64_t neutral) {
    if (values.size() == 1) values.insert(values.begin(), neutral);
    return values;
  };
  Problem problem{.x = array_of(conv.x, sizes, sizes(conv.x.dims), pixel_stride_of(conv.x, sizes)),
                  .w = array_of(conv.w, sizes, sizes(conv.w.dims), 0),
                  .out = array_of(epilogue.out, sizes, out, sizes(epilogue.out.strides[0])),
                  .relu = epilogue.activation.has_value(),
                  .strides = spatial(conv.strides, 1),
                  .dilations = spatial(conv.dilations, 1),
                  .before = spatial(sizes(conv.before), 0),
                  .after = spatial(sizes(conv.after), 0),
                  .count = count};
  if (epilogue.residual) {
    if (sizes(epilogue.residual->strides[0]) < out[1]) return std::nullopt;
    problem.residual = array_of(*epilogue.residual, sizes, out, sizes(epilogue.residual->strides[0]));
  }
  if (epilogue.bias) {
    Ints dims(out.size(), 1);
    dims[1] = out[1];
    problem.bias = array_of(*epilogue.bias, sizes, dims, 0);
  }
  return element_count(problem.x.dims) > 0 ? std::optional(problem) : std::nullopt;
}

Descriptor make_tensor(const Array& array, std::int64_t id) {
  const DType type = id >= kFirstVirtual ? DType::f32 : array.type;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           type == DType::f32   ? CUDNN_DATA_FLOAT
           : type == DType::f16 ? CUDNN_DATA_HALF
                                : CUDNN_DATA_BFLOAT16)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, array.dims)
      .set(CUDNN_ATTR_TENSOR_STRIDES, array.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, Ints{id})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Ints{array.alignment})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, static_cast<char>(id >= kFirstVirtual))
      .finished();
}

Descriptor make_convolution(const Problem& problem, const Descriptor& result) {
  const Descriptor settings =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, Ints{std::ssize(problem.strides)})
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.strides)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilations)
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.before)
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.after)
          .finished();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {settings})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {make_tensor(problem.x, kX)})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {make_tensor(problem.w, kW)})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {result})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .finished();
}

/// Adds `addend` to x, or with none applies ReLU.
Descriptor make_pointwise(const Descriptor& x, const std::optional<Descriptor>& addend,
                          const Descriptor& result) {
  Descriptor settings(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  settings
      .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
           addend ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  if (!addend)
    settings.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN);
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {settings.finished()})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result});
  if (addend) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*addend});
  return operation.finished();
}

/// In the one order that precompiled engines fuse: convolution, residual, bias, ReLU.
Descriptor make_graph(const Problem& problem) {
  std::vector<std::optional<Descriptor>> steps;
  if (problem.residual) steps.emplace_back(make_tensor(*problem.residual, kResidual));
  if (problem.bias) steps.emplace_back(make_tensor(*problem.bias, kBias));
  if (problem.relu) steps.emplace_back();
  std::vector<Descriptor> results;
  for (std::int64_t i = 0; i < std::ssize(steps); ++i)
    results.push_back(make_tensor(problem.out, kFirstVirtual + i));
  results.push_back(make_tensor(problem.out, kOut));
  std::vector<Descriptor> operations = {make_convolution(problem, results[0])};
  for (std::size_t i = 0; i < steps.size(); ++i)
    operations.push_back(make_pointwise(results[i], steps[i], results[i + 1]));
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, api().handle)
      .finished();
}

/// Whether an engine needs no compiler, and computes the plain sums in fp32, the same way every time.
bool is_acceptable(const Descriptor& engine, DType type) {
  constexpr std::size_t kMostNotes = 32;
  for (const int note :
       engine.read(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, std::vector<int>(kMostNotes))) {
    if (note == CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) return false;
  }
  const auto notes =
      engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, std::vector<int>(kMostNotes));
  return std::none_of(notes.begin(), notes.end(), [&](int note) {
    return note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION || note == CUDNN_NUMERICAL_NOTE_FFT ||
           note == CUDNN_NUMERICAL_NOTE_WINOGRAD || note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && type == DType::f32);
  });
}

void run(const Descriptor& plan, const gpu::LibraryOperands& operands, void* stream) {
  const std::array<void*, 5> all = {operands.first, operands.second, operands.out, operands.bias,
                                    operands.residual};
  Ints ids;
  std::vector<void*> addresses;
  for (std::int64_t id = kX; id < kFirstVirtual; ++id) {
    if (all[id - kX] == nullptr) continue;
    ids.push_back(id);
    addresses.push_back(all[id - kX]);
  }
  const Descriptor pack = Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                              .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
                              .set_all(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
                              .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, operands.workspace)
                              .finished();
  const std::scoped_lock lock(handle_mutex);
  check(api().cudnnSetStream(api().handle, stream));
  check(api().cudnnBackendExecute(api().handle, plan.get(), pack.get()));
}

std::vector<gpu::Algorithm> plan(const Problem& problem) {
  constexpr std::size_t kMostConfigurations = 128;
  const std::scoped_lock lock(handle_mutex);
  const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                   .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {make_graph(problem)})
                                   .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
                                   .finished();
  std::vector<gpu::Algorithm> algorithms;
  for (const Descriptor& configuration : heuristic.parts(
           CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostConfigurations)) {
    const Descriptor engine =
        configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    if (!is_acceptable(engine, problem.x.type)) continue;
    Descriptor made(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    made.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, api().handle)
        .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
    if (!made.is_supported()) continue;
    const std::int64_t workspace = made.integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    if (workspace > kMostWorkspaceBytes) continue;
    algorithms.push_back(
        {format("cuDNN engine {}", engine.integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX)),
         static_cast<std::size_t>(workspace),
         [made](const gpu::LibraryOperands& operands, void* stream) { run(made, operands, stream); }});
    if (algorithms.size() == problem.count) break;
  }
  return algorithms;
}

/// The library refuses a problem at whichever step first notices that it cannot do it.
std::vector<gpu::Algorithm> plan_if_supported(const Problem& problem) {
  try {
    return plan(problem);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::string why_unavailable() { return api().missing; }

gpu::Planner make_planner(const kir::Conv& conv) {
  return [conv](const kir::SimpleEpilogue& epilogue, const Bindings& sizes, int count) {
    auto& cache = for_current_device<gpu::PlanCache<Problem>>([] { return gpu::PlanCache<Problem>(); });
    const auto problem = problem_of(conv, epilogue, sizes, count);
    if (!problem || !api().missing.empty()) return std::vector<gpu::Algorithm>();
    return cache.find_or_plan(*problem, [&] { return plan_if_supported(*problem); });
  };
}

}  // namespace gk::cuda::cudnn
