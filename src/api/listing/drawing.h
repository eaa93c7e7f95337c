// A program in the formats of graph viewers.
#pragma once

#include <string>

#include "ir/module.h"

namespace gk::api {

/// `brief` leaves out the attributes.
std::string to_graphviz(const ir::Module& module, bool brief);

/// The bytes of an ONNX file that Netron shows. Its operators are the listing's and it has no weights, so it
/// does not run.
std::string to_netron(const ir::Module& module);

}  // namespace gk::api
