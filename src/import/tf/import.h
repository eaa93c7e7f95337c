#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ir/module.h"

namespace gk::tf {

struct ImportOptions {
  /// Pins all dimensions of a placeholder, in the graph's own layout.
  std::map<std::string, Ints> input_dims;
  /// If positive, pins the first dimension of each placeholder that leaves it open.
  std::int64_t batch = 0;
  /// As "node" or "node:1". By default they are the computed nodes that no other reads.
  std::vector<std::string> output_names;
};

/// Reads a frozen GraphDef. Weights stay in the mapped file.
ir::Module import_file(const std::string& path, const ImportOptions& options = {});

/// Reads one from a copy of `bytes`.
ir::Module import_bytes(std::span<const std::byte> bytes, const ImportOptions& options = {});

/// Whether the file is named *.pb and starts as a GraphDef does, which an ONNX model cannot.
bool looks_like_graph(const std::string& path);

/// Throws, saying how to freeze it, if `path` is a SavedModel or its folder.
void refuse_saved_model(const std::string& path);

/// The names of the operators that can be imported, sorted.
std::vector<std::string> operator_names();

}  // namespace gk::tf
