// What the readers of protobuf files share.
#pragma once

#include <protozero/pbf_reader.hpp>

#include <string_view>

#include "base/tensor.h"

namespace gk::protobuf {

using protozero::pbf_reader;
using protozero::pbf_wire_type;

// A field of the wrong wire type matches no label, and is skipped like an unknown one.
constexpr std::uint32_t varint(std::uint32_t field) {
  return protozero::tag_and_type(field, pbf_wire_type::varint);
}
constexpr std::uint32_t fixed32(std::uint32_t field) {
  return protozero::tag_and_type(field, pbf_wire_type::fixed32);
}
constexpr std::uint32_t bytes(std::uint32_t field) {
  return protozero::tag_and_type(field, pbf_wire_type::length_delimited);
}

inline std::string_view get_text(pbf_reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

/// Repeated integers come packed or one by one.
inline void append_ints(pbf_reader& reader, Ints& values) {
  if (reader.wire_type() == pbf_wire_type::varint) {
    values.push_back(reader.get_int64());
    return;
  }
  for (const std::int64_t value : reader.get_packed_int64()) values.push_back(value);
}

}  // namespace gk::protobuf
