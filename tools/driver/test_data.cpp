#include "test_data.h"

#include <strings.h>

#include <charconv>
#include <filesystem>

#include "base/error.h"
#include "import/onnx/import.h"
#include "import/tf/import.h"

namespace gk::driver {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> list_folder(const std::string& folder) {
  std::error_code error;
  const fs::directory_iterator entries(folder, error);
  if (error) fail(ErrorKind::io, "cannot read the folder {}: {}", quote(folder), error.message());
  return {fs::begin(entries), fs::end(entries)};
}

/// The paths named `prefix`, a number and `suffix`, by that number.
std::map<std::size_t, std::string> numbered(const std::vector<fs::path>& paths, std::string_view prefix,
                                            std::string_view suffix) {
  std::map<std::size_t, std::string> found;
  for (const fs::path& path : paths) {
    const std::string name = path.filename().string();
    if (!name.starts_with(prefix)) continue;
    std::size_t number = 0;
    const auto [rest, error] =
        std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
    if (error == std::errc() && rest == suffix) found[number] = path.string();
  }
  return found;
}

std::string find_model(const std::string& folder, const std::vector<fs::path>& paths) {
  std::vector<std::string> models;
  for (const fs::path& path : paths) {
    if (path.filename() == "model.onnx") return path.string();
    if (strcasecmp(path.extension().c_str(), ".onnx") == 0) models.push_back(path.string());
  }
  if (models.size() == 1) return models[0];
  fail(ErrorKind::io, "{} is a folder with {}: name the model's file", quote(folder),
       models.empty() ? "no model.onnx" : "several .onnx files");
}

}  // namespace

ModelFiles find_model_files(const std::string& path) {
  tf::refuse_saved_model(path);
  if (std::error_code ignored; !fs::is_directory(path, ignored)) return {path};
  return {find_model(path, list_folder(path)), find_data_sets(path)};
}

std::vector<std::string> find_data_sets(const std::string& folder) {
  std::vector<std::string> sets;
  for (const auto& [number, set] : numbered(list_folder(folder), "test_data_set_", "")) sets.push_back(set);
  return sets;
}

DataSet read_data_set(const std::string& folder) {
  const std::vector<fs::path> paths = list_folder(folder);
  DataSet set{fs::path(folder).filename().string()};
  for (const auto& [position, file] : numbered(paths, "input_", ".pb")) {
    if (position != set.inputs.size())
      fail(ErrorKind::io, "{} lacks input_{}.pb", quote(folder), set.inputs.size());
    set.inputs.push_back(onnx::read_tensor_file(file).value);
  }
  for (const auto& [position, file] : numbered(paths, "output_", ".pb")) {
    set.expected[position] = onnx::read_tensor_file(file).value;
  }
  return set;
}

}  // namespace gk::driver
