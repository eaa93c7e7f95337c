#include "ort/host.h"

#include <cstring>
#include <new>
#include <set>

#include "base/error.h"

namespace gk::ort {
namespace {

template <class Function>
void load(Function*& function, const abi::Table* table, std::size_t slot) {
  std::memcpy(&function, reinterpret_cast<const std::byte*>(table) + (slot * sizeof(void*)), sizeof(void*));
}

/// Never ORT_EP_FAIL: Python's sessions answer that by dropping the provider for good.
abi::ErrorCode code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_input: return abi::invalid_argument;
    case ErrorKind::invalid_model: return abi::invalid_graph;
    case ErrorKind::unsupported: return abi::not_implemented;
    default: return abi::failure;
  }
}

}  // namespace

Host::Host(const abi::Table* table, std::string_view release)
    : passes_implicit_inputs(!release.starts_with("1.24.") && !release.starts_with("1.25.") &&
                             !release.starts_with("1.26.")) {
#define GK_LOAD(slot, name, signature) load(name, table, slot);
  GK_ORT_FUNCTIONS(GK_LOAD)
  table = GetEpApi();
  GK_ORT_EP_FUNCTIONS(GK_LOAD)
#undef GK_LOAD
}

void Host::check(OrtStatus* status) const {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, ReleaseStatus);
  fail(ErrorKind::unsupported, "ONNX Runtime says: {}", GetErrorMessage(status));
}

RawTensor Host::view(const OrtValue* value) const {
  const Owned<OrtTensorTypeAndShapeInfo> type(ask(GetTensorTypeAndShape, value),
                                              ReleaseTensorTypeAndShapeInfo);
  return {ask(GetTensorElementType, type.get()),
          list<OrtTensorTypeAndShapeInfo>(GetDimensionsCount, GetDimensions, type.get()),
          {static_cast<const char*>(ask(GetTensorData, value)), ask(GetTensorSizeInBytes, value)}};
}

OrtStatus* Host::status_of_exception() const noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return CreateStatus(code_of(error.kind()), format("graphkiln: {}", error.what()).c_str());
  } catch (const std::bad_alloc&) {
    return CreateStatus(abi::failure, "graphkiln: out of memory");
  } catch (const std::exception& error) {
    return CreateStatus(abi::failure, format("graphkiln: internal error: {}", error.what()).c_str());
  } catch (...) {
    return CreateStatus(abi::failure, "graphkiln: internal error");
  }
}

void Log::warn(const std::vector<std::string>& lines) const {
  constexpr std::size_t kMost = 10;
  std::set<std::string_view> seen;
  for (const std::string& line : lines) {
    if (seen.insert(line).second) write(seen.size() <= kMost ? abi::warning : abi::info, line);
  }
  if (seen.size() > kMost)
    warn(format("and {} more, which a log_severity_level of 1 lists", seen.size() - kMost));
}

void Log::write(abi::Severity severity, const std::string& message) const {
  host_.check(host_.Logger_LogMessage(logger_, severity, message.c_str(), "graphkiln", 0, "provider"));
}

}  // namespace gk::ort
