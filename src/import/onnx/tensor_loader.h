#pragma once

#include <memory>

#include "import/onnx/proto.h"
#include "import/onnx/side_files.h"
#include "sym/expr.h"

namespace gk::onnx {

/// Turns a model's TensorProtos into tensors. Raw and external data is neither copied nor touched, unless its
/// elements are narrower than a byte.
class TensorLoader {
 public:
  /// `storage` holds the bytes that the protos were parsed from.
  TensorLoader(std::shared_ptr<const Storage> storage, SideFiles side_files)
      : storage_(std::move(storage)), side_files_(std::move(side_files)) {}

  Tensor load(const TensorProto& proto);

 private:
  Tensor load_dense(const TensorProto& proto);
  Tensor load_external(const TensorProto& proto, DType type);
  Tensor load_sparse(const TensorProto& proto);

  std::shared_ptr<const Storage> storage_;
  SideFiles side_files_;
};

/// The number in TensorProto.DataType.
std::int32_t to_data_type(DType type);

/// Throws unless a tensor with these sizes is within the limits on rank and size.
void check_limits(const Ints& sizes);
void check_limits(const Dims& dims);  ///< A symbolic size counts as 1.

}  // namespace gk::onnx
