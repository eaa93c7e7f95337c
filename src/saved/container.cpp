#include "saved/container.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "base/atomic_file.h"
#include "base/content_hash.h"
#include "base/mapped_file.h"
#include "base/parallel.h"
#include "saved/base64.h"

namespace gk::saved {
namespace {

using namespace std::string_view_literals;

constexpr int kVersion = 1;
/// The checksum hashes each apart, so that all cores can help.
constexpr std::size_t kChunk = std::size_t{1} << 22;
constexpr std::size_t kDigits = 32;
constexpr std::size_t kAlignment = 64;

/// The bytes around the five fields. A literal is split where a letter would extend an escape.
struct Frame {
  std::string_view before_version;
  std::string_view before_data;
  std::string_view before_content;
  std::string_view before_checksum;
  std::string_view end;
};
constexpr Frame kMsgpack = {
    "\x85\xa6"
    "format\xa9graphkiln\xa7version",
    "\xa4"
    "data",
    "\xa7"
    "content",
    "\xa8"
    "checksum\xd9\x20",
    ""};
constexpr Frame kJson = {R"({"format":"graphkiln","version":)", R"(,"data":[)", R"(],"content":)",
                         R"(,"checksum":")", "\"}"};
constexpr char kBin8 = '\xc4';
constexpr char kBin32 = '\xc6';
constexpr char kArray32 = '\xdd';

class TensorStorage final : public Storage {
 public:
  explicit TensorStorage(Tensor tensor) : tensor_(std::move(tensor)) {}
  void release_pages(std::span<const std::byte> /*range*/) const override { tensor_.release_pages(); }

 private:
  Tensor tensor_;
};

class Writer {
 public:
  explicit Writer(const Sink& sink) : sink_(sink) {}

  void put(std::string_view bytes) {
    while (!bytes.empty()) {
      const std::string_view part = bytes.substr(0, kChunk - chunk_.size());
      chunk_ += part;
      bytes.remove_prefix(part.size());
      if (chunk_.size() == kChunk) flush();
    }
  }

  void put_header(char marker, std::size_t count) {
    std::string header(1, marker);
    for (int shift = 24; shift >= 0; shift -= 8) header += static_cast<char>(count >> shift);
    put(header);
  }

  /// A short `bin` that brings the bytes of the next one to an aligned place.
  void put_padding() {
    constexpr std::size_t kHeaders = 2 + 5;
    const std::size_t count = (kAlignment - (chunk_.size() + kHeaders) % kAlignment) % kAlignment;
    put(std::string{kBin8, static_cast<char>(count)} + std::string(count, '\0'));
  }

  void finish(std::string_view end) {
    if (!chunk_.empty()) flush();
    sink_(content_hash(hashes_).append(end));
  }

 private:
  void flush() {
    hashes_ += content_hash(chunk_);
    sink_(chunk_);
    chunk_.clear();
  }

  const Sink& sink_;
  std::string chunk_;
  std::string hashes_;
};

void write_bins(Writer& writer, const std::vector<Blob>& data, std::size_t largest_piece) {
  writer.put_header(kArray32, data.size());
  for (const Blob& blob : data) {
    const std::size_t pieces = (blob.bytes.size() + largest_piece - 1) / largest_piece;
    writer.put_header(kArray32, 1 + pieces);
    writer.put_padding();
    for (std::size_t i = 0; i < pieces; ++i) {
      const std::string_view piece = blob.bytes.substr(i * largest_piece, largest_piece);
      writer.put_header(kBin32, piece.size());
      writer.put(piece);
    }
    blob.release_pages(blob.bytes);
  }
}

void write_base64(Writer& writer, const std::vector<Blob>& data) {
  constexpr std::size_t kStep = 3 << 18;
  for (const Blob& blob : data) {
    writer.put(&blob == data.data() ? "\"" : ",\"");
    for (std::size_t done = 0; done < blob.bytes.size(); done += kStep)
      writer.put(to_base64(blob.bytes.substr(done, kStep)));
    writer.put("\"");
    blob.release_pages(blob.bytes);
  }
}

/// Takes bytes from the front of a file.
struct Cursor {
  std::string_view rest;

  std::string_view take(std::size_t count) {
    if (count > rest.size()) reject("its data runs past its end");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  }
  bool skip(std::string_view start) {
    if (!rest.starts_with(start)) return false;
    rest.remove_prefix(start.size());
    return true;
  }
  void expect(std::string_view start) {
    if (!skip(start)) reject("its fields are not in their places");
  }
  std::size_t take_header(char marker, std::size_t width = 4) {
    expect({&marker, 1});
    std::size_t count = 0;
    for (const char byte : take(width)) count = count << 8U | static_cast<unsigned char>(byte);
    return count;
  }
};

Blob joined(const std::vector<std::string_view>& pieces, const Blob& file) {
  if (pieces.size() == 1) return {pieces[0], file.storage};
  std::int64_t size = 0;
  for (const std::string_view piece : pieces) size += std::ssize(piece);
  const Tensor whole(DType::u8, {size});
  char* next = reinterpret_cast<char*>(whole.data());
  for (const std::string_view piece : pieces) {
    next = std::copy(piece.begin(), piece.end(), next);
    file.release_pages(piece);
  }
  return Blob::of(whole);
}

std::vector<Blob> read_bins(Cursor& cursor, const Blob& file) {
  std::vector<Blob> data;
  for (std::size_t left = cursor.take_header(kArray32); left > 0; --left) {
    const std::size_t count = cursor.take_header(kArray32);
    cursor.take(cursor.take_header(kBin8, 1));
    std::vector<std::string_view> pieces;
    for (std::size_t i = 1; i < count; ++i) pieces.push_back(cursor.take(cursor.take_header(kBin32)));
    const Blob& blob = data.emplace_back(joined(pieces, file));
    if (reinterpret_cast<std::uintptr_t>(blob.bytes.data()) % kAlignment != 0)
      reject("its data is not aligned");
  }
  return data;
}

std::vector<Blob> read_base64(Cursor& cursor, const Blob& file) {
  std::vector<Blob> data;
  while (cursor.skip(data.empty() ? "\"" : ",\"")) {
    const std::string_view text = cursor.take(cursor.rest.find('"'));
    cursor.expect("\"");
    data.push_back(Blob::of(from_base64(text)));
    file.release_pages(text);
  }
  return data;
}

std::string checksum_of(std::string_view bytes, const Blob& file) {
  std::vector<std::string> hashes((bytes.size() + kChunk - 1) / kChunk);
  parallel_for(hashes.size(), [&](std::size_t i) {
    const std::string_view chunk = bytes.substr(i * kChunk, kChunk);
    hashes[i] = content_hash(chunk);
    file.release_pages(chunk);
  });
  return content_hash(join(hashes, ""));
}

/// A JSON file is known even after a tool has laid it out anew, so that the error can say that.
std::string without_spaces(std::string_view file) {
  std::string head(file.substr(0, 128));
  std::erase_if(head, [](char c) { return " \t\r\n"sv.find(c) != std::string_view::npos; });
  return head;
}

bool is_msgpack(std::string_view file) { return file.starts_with(kMsgpack.before_version); }
bool is_json(std::string_view file) { return without_spaces(file).starts_with(kJson.before_version); }

bool is_from_migraphx(std::string_view file) {
  const std::string_view head = file.substr(0, 1 << 16);
  const auto has = [&](std::string_view part) { return head.find(part) != std::string_view::npos; };
  const bool is_map = !head.empty() && (without_spaces(head).starts_with('{') || (head[0] & 0xf0) == 0x80);
  return is_map && (has("migraphx_version") || (has("modules") && has("nodes") && has("main")));
}

[[noreturn]] void reject_foreign(std::string_view file) {
  if (file.empty()) reject("it is empty");
  if (is_from_migraphx(file)) {
    fail(ErrorKind::unsupported,
         "MIGraphX saved it, and such a file is tied to that compiler. Start from the ONNX model, and save "
         "that with graphkiln");
  }
  if (kMsgpack.before_version.starts_with(file) || kJson.before_version.starts_with(file))
    reject("it is cut short");
  reject("graphkiln did not save it. Read an ONNX model with parse_onnx or --onnx");
}

void check_version(std::string_view file) {
  int version = 0;
  if (is_msgpack(file)) {
    const std::string_view rest = file.substr(kMsgpack.before_version.size());
    if (!rest.empty()) version = static_cast<unsigned char>(rest[0]);
  } else {
    const std::string rest = without_spaces(file).substr(kJson.before_version.size());
    std::from_chars(rest.data(), rest.data() + rest.size(), version);
  }
  if (version < 1) reject("it is cut short or damaged: it has no version");
  if (version > kVersion) {
    fail(ErrorKind::unsupported,
         "it has format version {}, and this graphkiln reads up to {}: install a later one", version,
         kVersion);
  }
}

/// The file up to its last field, once the checksum holds.
std::string_view checked_body(const Blob& file, const Frame& frame) {
  std::string_view bytes = file.bytes;
  if (&frame == &kJson) bytes = bytes.substr(0, bytes.find_last_not_of(" \r\n") + 1);
  const std::size_t tail = kDigits + frame.end.size();
  const std::string_view covered = bytes.substr(0, bytes.size() - std::min(tail, bytes.size()));
  if (!covered.ends_with(frame.before_checksum) || !bytes.ends_with(frame.end))
    reject("it does not end with its checksum, so it was cut short or changed after it was saved");
  if (bytes.substr(covered.size(), kDigits) != checksum_of(covered, file))
    reject("its checksum is wrong, so it was damaged or changed after it was saved");
  return covered.substr(0, covered.size() - frame.before_checksum.size());
}

std::string version_in(Encoding encoding) { return encode(kVersion, encoding); }

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

Blob Blob::of(const Tensor& tensor) {
  return {as_text({tensor.data(), tensor.bytes()}), std::make_shared<TensorStorage>(tensor)};
}

Blob Blob::copy_of(std::string_view bytes) {
  return of(Tensor(DType::u8, {std::ssize(bytes)}, bytes.data()).clone());
}

void Blob::release_pages(std::string_view part) const {
  if (storage) storage->release_pages(std::as_bytes(std::span(part)));
}

Item Document::add(Blob blob) {
  data.push_back(std::move(blob));
  return std::ssize(data) - 1;
}

void write_document(const Document& document, Encoding encoding, const Sink& sink,
                    std::size_t largest_piece) {
  const Frame& frame = encoding == Encoding::json ? kJson : kMsgpack;
  const std::string content = encode(document.content, encoding);
  Writer writer(sink);
  writer.put(frame.before_version);
  writer.put(version_in(encoding));
  writer.put(frame.before_data);
  if (encoding == Encoding::json) {
    write_base64(writer, document.data);
  } else {
    write_bins(writer, document.data, largest_piece);
  }
  writer.put(frame.before_content);
  writer.put(content);
  writer.put(frame.before_checksum);
  writer.finish(frame.end);
}

void write_document(const Document& document, Encoding encoding, const std::string& path) {
  AtomicFile file(path);
  write_document(document, encoding, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

Document read_document(const Blob& file) {
  if (!is_msgpack(file.bytes) && !is_json(file.bytes)) reject_foreign(file.bytes);
  check_version(file.bytes);
  const Encoding encoding = is_msgpack(file.bytes) ? Encoding::msgpack : Encoding::json;
  const Frame& frame = encoding == Encoding::json ? kJson : kMsgpack;
  Cursor cursor{checked_body(file, frame)};
  cursor.expect(frame.before_version);
  cursor.expect(version_in(encoding));
  cursor.expect(frame.before_data);
  Document document;
  document.data = encoding == Encoding::json ? read_base64(cursor, file) : read_bins(cursor, file);
  cursor.expect(frame.before_content);
  document.content = decode(cursor.rest, encoding);
  file.release_pages(file.bytes);
  return document;
}

Blob open_file(const std::string& path) {
  // A copy cannot be harmed by whoever overwrites the file in place.
  constexpr std::size_t kLargestCopied = std::size_t{64} << 20;
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  const std::string_view bytes = as_text(file->bytes());
  return bytes.size() <= kLargestCopied ? Blob::copy_of(bytes) : Blob{bytes, file};
}

bool is_saved_file(const std::string& path) {
  try {
    const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
    const std::string_view bytes = as_text(file->bytes());
    return is_msgpack(bytes) || is_json(bytes) || is_from_migraphx(bytes);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace gk::saved
