#include "targets/gpu/queue.h"

#include <cstdint>

namespace gk::gpu {
namespace {

/// In both CUDA and HIP, this handle names another stream in each thread.
bool is_per_thread(void* stream) { return reinterpret_cast<std::uintptr_t>(stream) == 2; }

}  // namespace

void Queue::follow(void* stream) {
  if (stream == last_ && !is_per_thread(stream)) return;
  if (last_ == own_) marker_.record(own_);
  marker_.wait(stream);
  last_ = stream;
}

void Queue::move_to(void* stream) {
  const std::scoped_lock lock(mutex_);
  follow(stream);
}

/// Another thread may have moved the queue on meanwhile. Its work touches other memory, so only the ends
/// join.
void Queue::mark_end(void* stream) {
  const std::scoped_lock lock(mutex_);
  follow(stream);
  if (stream != own_) marker_.record(stream);
}

void* Queue::own_stream() {
  move_to(own_);
  return own_;
}

}  // namespace gk::gpu
