#pragma once

#include <optional>

namespace gk::runtime {

/// A cudaStream_t or hipStream_t, where null is the default stream; or nothing for the device's own.
using Stream = std::optional<void*>;

/// While it lives, what this thread queues on a GPU goes to a stream of the caller's. The work keeps its
/// place in the device's one queue.
class StreamScope {
 public:
  explicit StreamScope(Stream stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

  static Stream current();

 private:
  Stream outer_;
};

}  // namespace gk::runtime
