// Which GPU a thread's calls into NVIDIA's libraries go to.
#pragma once

#include <map>
#include <mutex>

namespace gk::cuda {

/// Whether the driver loads and shows a device with this index.
bool has_gpu(int device);

/// Makes a device's primary context current on this thread while it lives, leaving the caller's own as it
/// was.
class CurrentContext {
 public:
  explicit CurrentContext(int device);
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext();

  /// Of this thread's innermost one.
  static int device();

 private:
  int outer_device_;
  bool is_pushed_ = false;
};

/// The current device's one T, which `make` gives on first use. It is never destroyed: the libraries may shut
/// down first, and static objects of the caller's may need it until the very end.
template <class T, class Make>
T& for_current_device(const Make& make) {
  static std::mutex mutex;
  static auto& made = *new std::map<int, T*>;
  const std::scoped_lock lock(mutex);
  T*& object = made[CurrentContext::device()];
  if (object == nullptr) object = new T(make());
  return *object;
}

}  // namespace gk::cuda
