// ONNX's test-data layout: model.onnx beside test_data_set_N/, which holds input_K.pb and output_K.pb.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/tensor.h"

namespace gk::driver {

struct DataSet {
  std::string name;
  std::vector<Tensor> inputs;
  /// By position. Any of the outputs may be left out.
  std::map<std::size_t, Tensor> expected;
};

struct ModelFiles {
  std::string model;
  /// Folders, in numerical order.
  std::vector<std::string> data_sets;
};

/// `path` is a model, or a folder that holds one.
ModelFiles find_model_files(const std::string& path);

/// Its test_data_set_N folders, in numerical order.
std::vector<std::string> find_data_sets(const std::string& folder);

DataSet read_data_set(const std::string& folder);

}  // namespace gk::driver
