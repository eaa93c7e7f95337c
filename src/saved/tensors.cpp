#include "saved/tensors.h"

#include <bit>

namespace gk::saved {

static_assert(std::endian::native == std::endian::little, "Saved elements are little-endian.");

DType read_dtype(const Item& name) { return named(name.text(), DType::u2, "element type"); }

Item write_tensor(const Tensor& tensor, Item data) {
  return Item::Map{{"type", std::string(to_string(tensor.type()))},
                   {"shape", list_of(tensor.shape())},
                   {"data", std::move(data)}};
}

Tensor read_tensor(const Item& item, const Document& document) {
  const Blob& blob = document.blob(item["data"]);
  Tensor tensor(read_dtype(item["type"]), to_integers(item["shape"]), blob.bytes.data(), blob.storage);
  if (tensor.bytes() != blob.bytes.size()) {
    reject("a tensor of {}, {{{}}} has {} bytes", tensor.type(), join(tensor.shape()), blob.bytes.size());
  }
  return tensor;
}

void expect_kind(const Document& document, const std::string& kind) {
  const std::string& found = document.content["kind"].text();
  if (found != kind) reject("it holds a saved {}, not a saved {}", quote(found), quote(kind));
}

void save_argument(const Tensor& tensor, const std::string& path) {
  Document document;
  document.content.add("kind", std::string("argument"));
  document.content.add("tensor", write_tensor(tensor, document.add(Blob::of(tensor))));
  write_document(document, Encoding::msgpack, path);
}

Tensor load_argument(const std::string& path) {
  const Blob file = open_file(path);
  return reading(quote(path), [&] {
    const Document document = read_document(file);
    expect_kind(document, "argument");
    return read_tensor(document.content["tensor"], document).clone();
  });
}

}  // namespace gk::saved
