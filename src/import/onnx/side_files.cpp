#include "import/onnx/side_files.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "import/onnx/file_kind.h"

namespace gk::onnx {
namespace {

namespace fs = std::filesystem;

/// Empty if there is no such file.
fs::path real_path(const fs::path& path) {
  std::error_code error;
  return fs::canonical(path.empty() ? "." : path, error);
}

bool is_inside(const fs::path& path, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

/// The location as a path that stays below the folder it starts in. Models exported on Windows use
/// backslashes.
fs::path safe_relative_path(std::string_view location) {
  std::string text(location);
  std::replace(text.begin(), text.end(), '\\', '/');
  if (text.empty() || text.find('\0') != std::string::npos) {
    fail(ErrorKind::invalid_model, "the weights path {} is not a file name", quote(location));
  }
  if (text[0] == '/' || text.find(":/") == 1) {
    fail(ErrorKind::invalid_model,
         "the weights path {} is absolute, and is refused: it must be relative to the model's folder",
         quote(location));
  }
  fs::path path = fs::path(text).lexically_normal();
  if (*path.begin() == "..") {
    fail(ErrorKind::invalid_model,
         "the weights path {} climbs outside the model's folder with \"..\", and is refused",
         quote(location));
  }
  return path;
}

}  // namespace

SideFiles SideFiles::beside(const std::string& model_path) {
  return {real_path(fs::path(model_path).parent_path()), real_path(model_path).parent_path()};
}

SideFiles SideFiles::in_folder(const std::string& folder) { return {real_path(folder), real_path(folder)}; }

std::string SideFiles::resolve(std::string_view location) const {
  const fs::path relative = safe_relative_path(location);
  for (const std::string& folder : {folder_, target_folder_}) {
    const fs::path path = folder.empty() ? fs::path() : real_path(folder / relative);
    if (path.empty()) continue;
    if (!is_inside(path, folder_) && !is_inside(path, target_folder_)) {
      fail(
          ErrorKind::invalid_model,
          "the weights file {} is a link to a file outside the model's folder, and is refused. Copy the file "
          "there, or move the model beside it",
          quote(location));
    }
    std::error_code error;
    if (!fs::is_regular_file(path, error)) {
      fail(ErrorKind::io, "the weights path {} is not a regular file", quote(location));
    }
    return path;
  }
  fail(ErrorKind::io, "the weights file {} is missing: it was not found in {}. Put it beside the model",
       quote(location), quote(folder_));
}

const std::shared_ptr<const MappedFile>& SideFiles::open(std::string_view location) {
  auto& file = files_[location];
  if (file) return file;
  file = MappedFile::open(resolve(location));
  // Only a small file is looked into, so that the pages of real weights stay untouched.
  constexpr std::size_t largest_stand_in = 1 << 20;
  const std::span<const std::byte> bytes = file->bytes();
  if (bytes.size() <= largest_stand_in) {
    const std::string_view kind =
        describe_failed_download({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    if (!kind.empty()) fail(ErrorKind::invalid_model, "the weights file {} is {}", quote(location), kind);
  }
  return file;
}

}  // namespace gk::onnx
