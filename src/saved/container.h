// The outside of a saved file: its version, its bulk data and its checksum. docs/saving.md is the format.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "saved/encoding.h"

namespace gk::saved {

/// Bytes that `storage` keeps alive.
struct Blob {
  std::string_view bytes;
  std::shared_ptr<const Storage> storage;

  static Blob of(const Tensor& tensor);
  static Blob copy_of(std::string_view bytes);
  /// Says that a part was read and is not needed soon.
  void release_pages(std::string_view part) const;
};

struct Document {
  Item content = Item::Map();
  std::vector<Blob> data;  ///< The content refers to them by position.

  /// Gives its position.
  Item add(Blob blob);
  const Blob& blob(const Item& position) const { return data[position.index(data.size())]; }
};

using Sink = std::function<void(std::string_view)>;

/// What one msgpack `bin` can hold, rounded down.
inline constexpr std::size_t kLargestPiece = 0xffff0000;

/// Mapped weights pass through memory one at a time.
void write_document(const Document& document, Encoding encoding, const Sink& sink,
                    std::size_t largest_piece = kLargestPiece);
/// The file appears whole or not at all.
void write_document(const Document& document, Encoding encoding, const std::string& path);

/// The data of a msgpack file stays where it is. Throws invalid_model or unsupported.
Document read_document(const Blob& file);

/// A large file is mapped. Throws io.
Blob open_file(const std::string& path);

/// Whether graphkiln or MIGraphX saved this file, going by its first bytes. False if it cannot be read.
bool is_saved_file(const std::string& path);

/// Gives what `read` does, and puts `name` in its errors.
template <class Read>
auto reading(const std::string& name, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    const bool is_damage = error.kind() == ErrorKind::internal || error.kind() == ErrorKind::invalid_input;
    fail(is_damage ? ErrorKind::invalid_model : error.kind(), "cannot load {}: {}", name, error.what());
  } catch (const std::out_of_range&) {
    fail(ErrorKind::invalid_model, "cannot load {}: it refers to something that it does not hold", name);
  }
}

}  // namespace gk::saved
