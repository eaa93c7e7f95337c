// One order for all the work on a device, over any number of streams.
#pragma once

#include <functional>
#include <mutex>

#include "runtime/stream.h"

namespace gk::gpu {

/// Memory is reused as soon as the host drops it, which is safe only if all work runs in the order of
/// queuing. When work moves to another stream, that stream first waits for one event, which marks the end of
/// the queue. Work that stays on one stream waits for nothing.
class Queue {
 public:
  /// Both act on that event.
  struct Marker {
    std::function<void(void* stream)> record;
    std::function<void(void* stream)> wait;
  };

  Queue(void* own_stream, Marker marker) : own_(own_stream), last_(own_stream), marker_(std::move(marker)) {}

  /// Calls `work` with the stream of this thread's runtime::StreamScope, or else the queue's own.
  template <class Work>
  void add(const Work& work) {
    void* const stream = runtime::StreamScope::current().value_or(own_);
    move_to(stream);
    work(stream);
    mark_end(stream);
  }

  /// The queue's own stream, now ordered after all work so far.
  void* own_stream();

 private:
  void move_to(void* stream);
  void mark_end(void* stream);
  void follow(void* stream);

  std::mutex mutex_;
  void* own_;
  void* last_;  ///< A caller's stream may be gone by now, so it is only compared.
  Marker marker_;
};

}  // namespace gk::gpu
