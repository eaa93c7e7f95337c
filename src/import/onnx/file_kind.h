#pragma once

#include <string_view>

namespace gk::onnx {

/// What a file is that people mistake for a model or its weights, with what to do about it, as "a Git LFS
/// pointer, ...". Empty if it is nothing known.
std::string_view describe_foreign_file(std::string_view contents);

/// The same for the stand-ins that a failed download leaves, which real weights cannot be mistaken for.
std::string_view describe_failed_download(std::string_view contents);

}  // namespace gk::onnx
