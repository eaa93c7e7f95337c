#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "base/mapped_file.h"

namespace gk::onnx {

/// Opens the files that hold a model's weights, each once, and no file outside the model's own folders.
class SideFiles {
 public:
  /// For a model in this file. If that is a link, the folder of its target counts as the model's too, as in
  /// a hub's cache, where the model and its weights are all links into one folder of blobs.
  static SideFiles beside(const std::string& model_path);
  static SideFiles in_folder(const std::string& folder);

  /// `location` is text from the model.
  const std::shared_ptr<const MappedFile>& open(std::string_view location);

 private:
  SideFiles(std::string folder, std::string target_folder)
      : folder_(std::move(folder)), target_folder_(std::move(target_folder)) {}
  std::string resolve(std::string_view location) const;

  std::string folder_;
  std::string target_folder_;
  std::unordered_map<std::string_view, std::shared_ptr<const MappedFile>> files_;
};

}  // namespace gk::onnx
