#include "base/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <memory>

#include "base/error.h"

namespace gk {

std::optional<SharedLibrary> SharedLibrary::open(const std::vector<std::string>& candidates,
                                                 std::string& why_not) {
  why_not.clear();
  for (const std::string& candidate : candidates) {
    if (void* handle = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL))
      return SharedLibrary(handle, candidate);
    // A library that is there but does not load says more than one that is absent.
    const std::string error = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
    if (why_not.empty() || !error.starts_with(candidate + ": cannot open")) why_not = error;
  }
  return std::nullopt;
}

void* SharedLibrary::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* SharedLibrary::require(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) fail(ErrorKind::unavailable, "{} lacks {}: install a newer version", name_, symbol);
  return address;
}

std::string own_folder() {
  Dl_info info{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_folder), &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool in_library = object != nullptr && object->l_name[0] != '\0';
  const std::unique_ptr<char, void (*)(void*)> path(
      realpath(in_library ? object->l_name : "/proc/self/exe", nullptr), std::free);
  if (!path) return ".";
  const std::string_view file = path.get();
  return std::string(file.substr(0, file.rfind('/')));
}

}  // namespace gk
