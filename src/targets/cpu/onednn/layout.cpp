#include "targets/cpu/onednn/layout.h"

namespace gk::cpu::onednn {

Ints padded(Ints numbers) {
  constexpr std::size_t kMostAxes = 12;
  numbers.resize(kMostAxes);
  return numbers;
}

int type_code(DType type) {
  switch (type) {
    case DType::bf16: return kBfloat16;
    case DType::i8: return kInt8;
    case DType::u8: return kUint8;
    default: return kFloat;
  }
}

Owned describe_layout(const Library& library, DType type, const Ints& dims, const Ints& strides) {
  return make(library.memory_desc_create_with_strides, library.memory_desc_destroy,
              static_cast<int>(dims.size()), padded(dims).data(), type_code(type), padded(strides).data());
}

Arguments::~Arguments() {
  for (const Argument& argument : list()) library_.memory_destroy(argument.memory);
}

void Arguments::add(std::int32_t role, Handle layout, const void* address) {
  Argument& argument = items_.at(count_++);
  argument.role = role;
  library_.memory_create(&argument.memory, layout, library_.engine, const_cast<void*>(address));
}

}  // namespace gk::cpu::onednn
