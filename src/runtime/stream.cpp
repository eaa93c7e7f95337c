#include "runtime/stream.h"

#include <utility>

namespace gk::runtime {
namespace {

thread_local Stream current_stream;

}  // namespace

StreamScope::StreamScope(Stream stream) : outer_(std::exchange(current_stream, stream)) {}
StreamScope::~StreamScope() { current_stream = outer_; }

Stream StreamScope::current() { return current_stream; }

}  // namespace gk::runtime
