#include "base/error.h"

namespace gk {

void throw_error(ErrorKind kind, const std::string& message) { throw Error(kind, message); }

void assertion_failed(const char* condition, const char* file, int line) {
  fail(ErrorKind::internal, "internal error at {}:{}: expected {}. Please report this with the model.", file,
       line, condition);
}

}  // namespace gk
