// Tensors in a saved file, and files that hold one tensor alone.
#pragma once

#include <string>

#include "saved/container.h"

namespace gk::saved {

DType read_dtype(const Item& name);

/// `data` is the position of the tensor's bytes in its document.
Item write_tensor(const Tensor& tensor, Item data);
Tensor read_tensor(const Item& item, const Document& document);

/// Rejects a document that holds something other than a "program" or an "argument", as `kind` says.
void expect_kind(const Document& document, const std::string& kind);

void save_argument(const Tensor& tensor, const std::string& path);
/// The result has memory of its own.
Tensor load_argument(const std::string& path);

}  // namespace gk::saved
