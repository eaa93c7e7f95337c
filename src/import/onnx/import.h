#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/module.h"

namespace gk::onnx {

/// In `input_dims`, makes a dimension symbolic, even if the model fixes it.
inline constexpr std::int64_t kOpenDim = -1;

struct ImportOptions {
  /// Pins all dimensions of an input. A named dimension pinned here is pinned in every input.
  std::map<std::string, Ints> input_dims;
  /// Pins dimensions by their name in the model.
  std::map<std::string, std::int64_t> dim_params;
  /// Typical dimensions of an input. They stay symbolic.
  std::map<std::string, Ints> input_hints;
  /// The axes of an input that are symbolic even if the model fixes them.
  std::map<std::string, Ints> open_axes;
  /// Typical dimensions by position among the inputs, as test data gives it. One that does not fit its input
  /// is ignored.
  std::vector<Ints> positional_hints;
  /// Typical sizes of dimensions, by their name in the model.
  std::map<std::string, std::int64_t> dim_hints;
  /// If positive, the typical size of every dimension that has no other hint.
  std::int64_t default_hint = 0;
  /// If positive, pins the first dimension of each input where nothing else fixes it.
  std::int64_t batch = 0;
  /// If positive, pins every dimension that is still unknown.
  std::int64_t default_dim = 0;
  /// The length of an input that is a sequence, or -1 for an optional input that is left empty. Without an
  /// entry, a sequence has the elements that `input_dims` pins and an optional holds a value.
  std::map<std::string, std::int64_t> input_lengths;
  /// Makes each result of an unknown operator a call of the custom operator "unknown:NAME", with the type of
  /// its first input. The graph can then be read, but not run.
  bool skip_unknown_operators = false;
};

/// The name of the parameter or output for one element of a sequence, as "name[2]". An empty optional has
/// none.
std::string element_name(std::string_view sequence, std::int64_t index);

/// Reads a model. Weights stay in the mapped files. Inputs that have an initializer are constants.
ir::Module import_file(const std::string& path, const ImportOptions& options = {});

/// Reads a model from a copy of `bytes`, with its side files in `folder`.
ir::Module import_bytes(std::span<const std::byte> bytes, const std::string& folder,
                        const ImportOptions& options = {});

struct NamedTensor {
  std::string name;
  Tensor value;
};

/// Reads a TensorProto file, as in ONNX's test-data layout.
NamedTensor read_tensor_file(const std::string& path);

/// The names of the operators that can be imported, sorted.
std::vector<std::string> operator_names();

}  // namespace gk::onnx
