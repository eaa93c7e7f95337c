#include "import/onnx/file_kind.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

namespace gk::onnx {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t head_size = 512;
constexpr std::string_view checkpoint =
    "a PyTorch checkpoint, not an ONNX model. Export the model with torch.onnx.export";
constexpr std::string_view tensorflow_graph =
    "a TensorFlow graph, not an ONNX model. Read it with --tf or parse_tf";
constexpr std::string_view saved_program =
    "a file that graphkiln saved, not an ONNX model. Read it with load or --migraphx";

struct Signature {
  std::size_t offset;
  std::string_view magic;
  std::string_view description;
};

constexpr std::array signatures{
    Signature{0, "\x80\x02", checkpoint},
    Signature{0, "\x80\x04", "a Python pickle, such as a PyTorch checkpoint, not an ONNX model"},
    Signature{0, "\x80\x05", "a Python pickle, such as a PyTorch checkpoint, not an ONNX model"},
    Signature{0, "PK\x03\x04", "a ZIP archive, not an ONNX model. Unpack it first"},
    Signature{0, "\x1f\x8b", "a gzip archive, not an ONNX model. Unpack it first"},
    Signature{257, "ustar", "a tar archive, not an ONNX model. Unpack it first"},
    Signature{2, "format\xa9graphkiln", saved_program},
    Signature{0, R"({"format":"graphkiln")", saved_program},
    Signature{0, "GGUF", "a GGUF file, not an ONNX model"},
    Signature{0, "\x89HDF", "an HDF5 (Keras) file, not an ONNX model"},
    Signature{0, "\x93NUMPY", "a NumPy array, not an ONNX file"},
    Signature{4, "TFL3", "a TensorFlow Lite model, not an ONNX model"},
    Signature{4, "ORTM", "in ONNX Runtime's own .ort format. Use the .onnx file that it was made from"},
    Signature{5, "\0\0\0{\""sv,
              "a safetensors file, which holds weights but no graph. Export the model to ONNX"},
};

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// The start of the file in lower case, without a byte order mark or leading white space.
std::string text_head(std::string_view contents) {
  std::string_view head = contents.substr(0, head_size);
  if (head.starts_with("\xef\xbb\xbf")) head.remove_prefix(3);
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n"), head.size()));
  std::string text(head);
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

bool is_plain_text(std::string_view text) {
  return std::all_of(text.begin(), text.end(),
                     [](unsigned char c) { return std::isprint(c) != 0 || std::isspace(c) != 0; });
}

}  // namespace

std::string_view describe_failed_download(std::string_view contents) {
  const std::string head = text_head(contents);
  if (head.starts_with("version https://git-lfs")) {
    return "a Git LFS pointer, not the file itself. Fetch the file with `git lfs pull`";
  }
  if (head.starts_with("/annex/objects/")) {
    return "a git-annex pointer, not the file itself. Fetch the file with `git annex get`";
  }
  if (head.starts_with("<") && (contains(head, "<!doctype html") || contains(head, "<html"))) {
    return "an HTML page. The download saved a web page: use the link to the raw file";
  }
  return {};
}

std::string_view describe_foreign_file(std::string_view contents) {
  if (const std::string_view download = describe_failed_download(contents); !download.empty())
    return download;
  const std::string_view head = contents.substr(0, head_size);
  if (head.starts_with("PK") && contains(head, "data.pkl")) return checkpoint;
  for (const Signature& signature : signatures) {
    if (head.substr(std::min(signature.offset, head.size())).starts_with(signature.magic)) {
      return signature.description;
    }
  }
  if (contains(head, "migraphx_version")) return "a program that MIGraphX saved. Start from the ONNX model";
  // A GraphDef starts with its list of nodes, where a model starts with a number.
  if (head.starts_with('\n') &&
      (contains(head, "\x12\x0bPlaceholder") || contains(head, "\x12\x05\x43onst"))) {
    return tensorflow_graph;
  }
  if (!is_plain_text(head)) return {};
  return text_head(contents).starts_with("{") ? "a JSON file, not a binary ONNX model"
                                              : "a text file, not a binary ONNX model";
}

}  // namespace gk::onnx
