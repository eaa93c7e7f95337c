// Errors and text.
#include <new>

#include "api/c/handles.h"

namespace gk::api {
namespace {

thread_local std::string last_error;

graphkiln_status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::io: return graphkiln_status_io_error;
    case ErrorKind::invalid_model: return graphkiln_status_invalid_model;
    case ErrorKind::unsupported: return graphkiln_status_unsupported;
    case ErrorKind::invalid_input: return graphkiln_status_bad_param;
    case ErrorKind::unavailable: return graphkiln_status_unavailable;
    case ErrorKind::device: return graphkiln_status_device_error;
    case ErrorKind::out_of_memory: return graphkiln_status_out_of_memory;
    case ErrorKind::internal: break;
  }
  return graphkiln_status_unknown_error;
}

}  // namespace

graphkiln_status report_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    last_error = error.what();
    return status_of(error.kind());
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
    return graphkiln_status_out_of_memory;
  } catch (const std::exception& error) {
    last_error = format("internal error: {}", error.what());
  } catch (...) {
    last_error = "internal error";
  }
  return graphkiln_status_unknown_error;
}

void fail_null() { fail(ErrorKind::invalid_input, "a required pointer is null"); }

}  // namespace gk::api

using namespace gk::api;

const char* graphkiln_version() { return GRAPHKILN_VERSION; }

const char* graphkiln_last_error() { return last_error.c_str(); }

GK_DEFINE_HANDLE(text);

graphkiln_status graphkiln_text_get(const char** out, const_graphkiln_text_t text) {
  return answer(out, [&] { return deref(text).text.c_str(); });
}
