// Arguments to and from DLPack's structures, which are declared here as version 1.1 lays them out.
#include <dlfcn.h>

#include <array>

#include "api/c/handles.h"
#include "api/c/python.h"
#include "api/target.h"

using namespace gk;
using namespace gk::api;
using Place = graphkiln_argument::Place;

namespace {

enum DeviceType : std::int32_t {
  kHost = 1,
  kCuda = 2,
  kCudaPinned = 3,
  kRocm = 10,
  kRocmPinned = 11,
  kCudaManaged = 13
};

struct Element {
  std::uint8_t code = 0;
  std::uint8_t bits = 0;
  std::uint16_t lanes = 1;
  bool operator==(const Element&) const = default;
};

struct View {
  void* data;
  std::int32_t device_type;
  std::int32_t device;
  std::int32_t rank;
  Element element;
  std::int64_t* lengths;
  std::int64_t* strides;
  std::uint64_t byte_offset;
};

struct Unversioned {
  View view;
  void* owner;
  void (*deleter)(Unversioned*);
};

struct Versioned {
  std::uint32_t major = 1;
  std::uint32_t minor = 1;
  void* owner;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  View view;
};

constexpr std::uint64_t kReadOnly = 1;

constexpr std::array<std::pair<DType, Element>, 18> kElements = {{
    {DType::boolean, {6, 8}},
    {DType::i8, {0, 8}},
    {DType::i16, {0, 16}},
    {DType::i32, {0, 32}},
    {DType::i64, {0, 64}},
    {DType::u8, {1, 8}},
    {DType::u16, {1, 16}},
    {DType::u32, {1, 32}},
    {DType::u64, {1, 64}},
    {DType::f16, {2, 16}},
    {DType::f32, {2, 32}},
    {DType::f64, {2, 64}},
    {DType::bf16, {4, 16}},
    {DType::f8e4m3fn, {10, 8}},
    {DType::f8e4m3fnuz, {11, 8}},
    {DType::f8e5m2, {12, 8}},
    {DType::f8e5m2fnuz, {13, 8}},
    {DType::f8e8m0, {14, 8}},
}};

DType type_of(Element element) {
  for (const auto& [type, known] : kElements) {
    if (known == element) return type;
  }
  fail(ErrorKind::invalid_input,
       "graphkiln has no element type for DLPack's code {} with {} bits and {} lanes", element.code,
       element.bits, element.lanes);
}

Element element_of(DType type) {
  for (const auto& [known, element] : kElements) {
    if (known == type) return element;
  }
  fail(ErrorKind::unsupported, "{} cannot pass through DLPack, which packs such elements", type);
}

DeviceType device_type_of(int gpu) {
  return gpu_device(gpu).id().kind == runtime::DeviceId::Kind::hip ? kRocm : kCuda;
}

DeviceType device_type_of(const graphkiln_argument& argument) {
  return argument.place == Place::device ? device_type_of(argument.gpu) : kHost;
}

graphkiln_shape shape_of(const View& view) {
  if (view.rank < 0) fail(ErrorKind::invalid_input, "a DLPack tensor has {} dimensions", view.rank);
  const auto lengths = to_span(view.lengths, view.rank);
  graphkiln_shape shape = graphkiln_shape::dense(type_of(view.element), {lengths.begin(), lengths.end()});
  if (shape.elements() == 0 || view.strides == nullptr) return shape;
  for (std::size_t axis = 0; axis < lengths.size(); ++axis) {
    if (lengths[axis] == 1) continue;
    if (view.strides[axis] < 0)
      fail(ErrorKind::invalid_input, "a DLPack tensor has a negative stride: make a contiguous copy");
    shape.strides[axis] = view.strides[axis];
  }
  return shape;
}

template <class Managed>
graphkiln_argument adopt(Managed& tensor) {
  const View& view = tensor.view;
  graphkiln_argument argument{shape_of(view)};
  if (view.data == nullptr && argument.shape.bytes() > 0) fail_null();
  if (view.device_type != kHost && view.device_type != kCudaPinned && view.device_type != kRocmPinned) {
    const std::int32_t type = view.device_type == kCudaManaged ? kCuda : view.device_type;
    if ((type != kCuda && type != kRocm) || type != device_type_of(view.device)) {
      fail(ErrorKind::invalid_input,
           "the tensor is on DLPack's device type {}, which graphkiln does not run on", view.device_type);
    }
    argument.place = Place::device;
    argument.gpu = view.device;
  }
  argument.memory = {static_cast<std::byte*>(view.data) + view.byte_offset, [&tensor](std::byte* /*data*/) {
                       if (tensor.deleter != nullptr) tensor.deleter(&tensor);
                     }};
  return argument;
}

graphkiln_argument adopt_versioned(Versioned& tensor) {
  if (tensor.major != 1)
    fail(ErrorKind::unsupported, "the tensor is of DLPack {}, and graphkiln reads version 1", tensor.major);
  graphkiln_argument argument = adopt(tensor);
  argument.is_read_only = (tensor.flags & kReadOnly) != 0;
  return argument;
}

template <class Managed>
Managed* lend(const graphkiln_argument& argument) {
  struct Loan {
    graphkiln_argument argument;
    Ints lengths;
    Ints strides;
    Managed tensor;
  };
  const graphkiln_shape& shape = argument.shape;
  auto loan =
      std::make_unique<Loan>(argument, shape.sizes(), Ints(shape.strides.begin(), shape.strides.end()));
  loan->tensor.view = {argument.memory.get(),  device_type_of(argument),
                       argument.gpu,           static_cast<std::int32_t>(shape.lengths.size()),
                       element_of(shape.type), loan->lengths.data(),
                       loan->strides.data(),   0};
  loan->tensor.owner = loan.get();
  loan->tensor.deleter = [](Managed* tensor) { delete static_cast<Loan*>(tensor->owner); };
  return &loan.release()->tensor;
}

/// Python's functions are looked up in the process, so the library links to no Python.
template <class Managed>
void end_unused(void* capsule, const char* name) {
  static auto* const is_valid =
      reinterpret_cast<int (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "PyCapsule_IsValid"));
  static auto* const open =
      reinterpret_cast<Managed* (*)(void*, const char*)>(dlsym(RTLD_DEFAULT, "PyCapsule_GetPointer"));
  if (is_valid == nullptr || open == nullptr || is_valid(capsule, name) == 0) return;
  Managed* tensor = open(capsule, name);
  tensor->deleter(tensor);
}

}  // namespace

graphkiln_status graphkiln_argument_from_dlpack(graphkiln_argument_t* out, void* tensor, bool versioned) {
  return create(out, [&] {
    return versioned ? adopt_versioned(deref(static_cast<Versioned*>(tensor)))
                     : adopt(deref(static_cast<Unversioned*>(tensor)));
  });
}

graphkiln_status graphkiln_argument_read_only(bool* out, const_graphkiln_argument_t argument) {
  return answer(out, [&] { return deref(argument).is_read_only; });
}

graphkiln_status graphkiln_argument_to_dlpack(void** out, const_graphkiln_argument_t argument,
                                              bool versioned) {
  return answer(out, [&]() -> void* {
    if (!versioned && deref(argument).is_read_only)
      fail(ErrorKind::invalid_input, "the argument is read-only, which only DLPack 1.0 and later can say");
    if (!versioned) return lend<Unversioned>(*argument);
    auto* tensor = lend<Versioned>(deref(argument));
    tensor->flags = argument->is_read_only ? kReadOnly : 0;
    return tensor;
  });
}

graphkiln_status graphkiln_argument_dlpack_device(int* type, int* device,
                                                  const_graphkiln_argument_t argument) {
  return guard([&] {
    deref(type) = device_type_of(deref(argument));
    deref(device) = argument->gpu;
  });
}

void graphkiln_private_destroy_capsule(void* capsule) {
  end_unused<Unversioned>(capsule, "dltensor");
  end_unused<Versioned>(capsule, "dltensor_versioned");
}
