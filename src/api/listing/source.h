// A program as text: its listing, and source code that builds it again.
#pragma once

#include <string>

#include "api/listing/listing.h"

namespace gk::api {

/// As MIGraphX prints a module.
std::string to_string(const Listing& listing, const Block& block);
/// Every module.
std::string to_string(const Listing& listing);

/// As "slice[axes={0},starts={0},ends={5}]".
std::string to_string(const Operation& operation);

/// A script that leaves the program in `p`, or a function `make_program`. As in MIGraphX, large literals of
/// floats are replaced by generated ones.
std::string to_python(const Listing& listing);
std::string to_cpp(const Listing& listing);
std::string to_python(const ir::Module& module);
std::string to_cpp(const ir::Module& module);

}  // namespace gk::api
