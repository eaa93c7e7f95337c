// Where a program or a custom operator runs.
#pragma once

#include <graphkiln/cpp/core.hpp>

namespace graphkiln {

struct context {
  context(graphkiln_context_t pointer, const std::shared_ptr<void>& owner) : pointer_(owner, pointer) {}
  context(graphkiln_context_t pointer, borrow) : context(pointer, nullptr) {}

  /// Whether it is a GPU's. Then so is the memory of a custom operator's inputs.
  bool on_device() const { return detail::ask(graphkiln_context_on_device, pointer_.get()); }
  /// A cudaStream_t or hipStream_t, or null on the host.
  template <class Stream>
  Stream get_queue() const {
    return reinterpret_cast<Stream>(detail::ask(graphkiln_context_get_queue, pointer_.get()));
  }
  /// Waits for all that is queued.
  void finish() const { detail::check(graphkiln_context_finish(pointer_.get())); }

 private:
  std::shared_ptr<graphkiln_context> pointer_;
};

}  // namespace graphkiln
