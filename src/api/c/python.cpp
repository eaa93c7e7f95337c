// What the Python package cannot do through ctypes, whose callbacks raise no exception.
#include "api/c/python.h"

#include <dlfcn.h>

namespace {

/// The library does not link to Python: only an interpreter that is running calls in here.
template <class Function>
Function* from_python(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

}  // namespace

int graphkiln_private_get_buffer(void* exporter, void* view, int flags) {
  static auto* const call_method =
      from_python<void*(void*, const char*, const char*, ...)>("PyObject_CallMethod");
  static auto* const get_buffer = from_python<int(void*, void*, int)>("PyObject_GetBuffer");
  static auto* const release = from_python<void(void*)>("Py_DecRef");
  void* const memory = call_method(exporter, "__buffer__", "i", flags);
  if (memory == nullptr) return -1;
  const int status = get_buffer(memory, view, flags);
  release(memory);
  return status;
}
