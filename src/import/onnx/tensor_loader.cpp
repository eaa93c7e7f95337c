#include "import/onnx/tensor_loader.h"

#include <protozero/pbf_reader.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "import/onnx/node.h"

namespace gk::onnx {
namespace {

/// How many bits an element takes in a file.
int packed_bits(DType type) { return type == DType::boolean ? 8 : bits_of(type); }

std::size_t packed_bytes(DType type, const Ints& shape) {
  return static_cast<std::size_t>(((element_count(shape) * packed_bits(type)) + 7) / 8);
}

/// Spreads elements of 2 or 4 bits, the first in the low bits, to a byte each.
Tensor unpack(DType type, const Ints& shape, const std::byte* packed) {
  Tensor tensor(type, shape);
  const int bits = packed_bits(type);
  const auto mask = static_cast<std::byte>((1 << bits) - 1);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    tensor.data()[i] = (packed[i * bits / 8] >> (i * bits % 8)) & mask;
  }
  return tensor;
}

Tensor from_packed(DType type, const Ints& shape, const void* data, std::shared_ptr<const Storage> storage) {
  if (packed_bits(type) < 8) return unpack(type, shape, static_cast<const std::byte*>(data));
  return {type, shape, data, std::move(storage)};
}

void check_byte_count(DType type, const Ints& shape, std::size_t found) {
  if (found != packed_bytes(type, shape)) {
    invalid("its shape {{{}}} of {} takes {} bytes, but it holds {}", join(shape), type,
            packed_bytes(type, shape), found);
  }
}

/// The number of the TensorProto field that lists elements of `type`.
std::uint32_t data_field(DType type) {
  switch (type) {
    case DType::f32: return 4;
    case DType::i64: return 7;
    case DType::f64: return 10;
    case DType::u32:
    case DType::u64: return 11;
    default: return 5;
  }
}

/// The elements of a typed field, laid out as raw data is. Integers carry the bits of narrow floats.
std::string typed_field_bytes(std::string_view message, DType type) {
  using protozero::pbf_wire_type;
  std::string bytes;
  const auto append = [&](std::uint64_t bits) {
    bytes.append(reinterpret_cast<const char*>(&bits), size_of(type));
  };
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next(data_field(type))) {
    if (reader.wire_type() == pbf_wire_type::varint) {
      append(reader.get_uint64());
    } else if (reader.wire_type() == pbf_wire_type::fixed32) {
      append(reader.get_fixed32());
    } else if (reader.wire_type() == pbf_wire_type::fixed64) {
      append(reader.get_fixed64());
    } else if (type == DType::f32 || type == DType::f64) {
      const protozero::data_view packed = reader.get_view();
      bytes.append(packed.data(), packed.size());
    } else {
      for (const std::uint64_t bits : reader.get_packed_uint64()) append(bits);
    }
  }
  return bytes;
}

std::size_t parse_size(std::string_view text, std::string_view what) {
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    invalid("the {} of its external data, {}, is not a size", what, quote(text));
  }
  return value;
}

/// In the order of TensorProto.DataType, from 1.
constexpr auto types = [] {
  using enum DType;
  return std::array<std::optional<DType>, 26>{
      f32, u8,  i8,     u16,          i16,          i32,  i64,      std::nullopt, boolean, f16,
      f64, u32, u64,    std::nullopt, std::nullopt, bf16, f8e4m3fn, f8e4m3fnuz,   f8e5m2,  f8e5m2fnuz,
      u4,  i4,  f4e2m1, f8e8m0,       u2,           i2};
}();

}  // namespace

std::int32_t to_data_type(DType type) {
  return 1 + static_cast<std::int32_t>(std::find(types.begin(), types.end(), type) - types.begin());
}

DType to_dtype(std::int64_t data_type) {
  if (data_type <= 0) invalid("the element type is undefined");
  if (data_type <= std::ssize(types)) {
    if (const std::optional<DType> type = types.at(data_type - 1)) return *type;
    unsupported("tensors of {} are not supported", data_type == 8 ? "strings" : "complex numbers");
  }
  unsupported("element type {} of TensorProto.DataType is not supported", data_type);
}

void check_limits(const Ints& sizes) {
  if (std::ssize(sizes) > max_rank)
    unsupported("a tensor has rank {}, and the limit is {}", sizes.size(), max_rank);
  double count = 1;
  for (const std::int64_t size : sizes) {
    if (size < 0) invalid("the shape {{{}}} has a negative size", join(sizes));
    count *= static_cast<double>(std::max<std::int64_t>(size, 1));
  }
  if (count > static_cast<double>(max_elements)) {
    unsupported("a tensor of shape {{{}}} is too large: the limit is 2^40 elements", join(sizes));
  }
}

void check_limits(const Dims& dims) {
  Ints known;
  known.reserve(dims.size());
  for (const Expr dim : dims) known.push_back(dim.constant().value_or(1));
  check_limits(known);
}

Tensor TensorLoader::load(const TensorProto& proto) {
  try {
    return proto.sparse_indices ? load_sparse(proto) : load_dense(proto);
  } catch (const protozero::exception&) {
    invalid("tensor {}: its data is damaged", quote(proto.name));
  } catch (const Error& error) {
    fail(error.kind(), "tensor {}: {}", quote(proto.name), error.what());
  }
}

Tensor TensorLoader::load_dense(const TensorProto& proto) {
  const DType type = to_dtype(proto.data_type);
  check_limits(proto.dims);
  if (proto.is_external) return load_external(proto, type);
  if (proto.raw_data && !proto.raw_data->empty()) {
    check_byte_count(type, proto.dims, proto.raw_data->size());
    return from_packed(type, proto.dims, proto.raw_data->data(), storage_);
  }
  const std::string bytes = typed_field_bytes(proto.message, type);
  check_byte_count(type, proto.dims, bytes.size());
  return from_packed(type, proto.dims, bytes.data(), nullptr).clone();
}

Tensor TensorLoader::load_external(const TensorProto& proto, DType type) {
  const std::shared_ptr<const MappedFile>& file = side_files_.open(proto.location);
  const std::size_t offset = proto.offset.empty() ? 0 : parse_size(proto.offset, "offset");
  const std::size_t length = packed_bytes(type, proto.dims);
  // Some writers give a length of 0 for "not stated".
  const std::size_t stated = proto.length.empty() ? 0 : parse_size(proto.length, "length");
  if (stated != 0) check_byte_count(type, proto.dims, stated);
  const std::size_t available = file->bytes().size();
  if (offset > available || length > available - offset) {
    invalid(
        "the weights file {} is too short: it has {} bytes, and this tensor takes {} from offset {}. It may "
        "be "
        "truncated: download it again",
        quote(proto.location), available, length, offset);
  }
  return from_packed(type, proto.dims, file->bytes().data() + offset, file);
}

Tensor TensorLoader::load_sparse(const TensorProto& proto) {
  const Tensor values = load_dense(proto);
  const Tensor indices = load_dense(*proto.sparse_indices);
  check_limits(proto.sparse_dims);
  constexpr std::int64_t largest_dense = std::int64_t{1} << 31;
  if (element_count(proto.sparse_dims) > largest_dense)
    unsupported("it is sparse, and too large to make dense");
  Tensor dense(values.type(), proto.sparse_dims);
  std::fill_n(dense.data(), dense.bytes(), std::byte{0});

  // Each value has one linear index or a coordinate for each axis.
  const Ints extents = indices.shape().size() == 1 ? Ints{dense.size()} : dense.shape();
  if (indices.size() != values.size() * std::ssize(extents))
    invalid("its sparse indices do not match its values");
  const std::size_t width = size_of(values.type());
  for (std::int64_t i = 0, next = 0; i < values.size(); ++i) {
    std::int64_t position = 0;
    for (const std::int64_t extent : extents) {
      const std::int64_t index = indices.get_int(next++);
      if (index < 0 || index >= extent) invalid("its sparse index {} is out of range", index);
      position = (position * extent) + index;
    }
    std::memcpy(dense.data() + (position * width), values.data() + (i * width), width);
  }
  return dense;
}

}  // namespace gk::onnx
