#include "targets/gpu/rtc.h"

#include <algorithm>
#include <memory>

#include "base/error.h"

namespace gk::gpu {
namespace {

std::string read(void* program, int (*get_size)(void*, std::size_t*), int (*get)(void*, char*)) {
  std::size_t size = 0;
  get_size(program, &size);
  std::string bytes(size, '\0');
  if (size > 0) get(program, bytes.data());
  return bytes;
}

}  // namespace

RtcCompiler::RtcCompiler(std::string title, const RtcCalls& calls, std::vector<std::string> options,
                         const std::vector<Header>& own_headers)
    : title_(std::move(title)),
      calls_(calls),
      options_(std::move(options)),
      identity_(format("{} {}\n", title_, join(options_, " "))) {
  for (const Header& header : own_headers) identity_ += header.text;
  for (const auto& headers : {embedded_headers(), own_headers}) {
    for (const Header& header : headers) {
      header_names_.push_back(header.name);
      header_texts_.push_back(header.text);
    }
  }
}

std::string RtcCompiler::compile(const std::string& source) const {
  void* handle = nullptr;
  int result =
      calls_.create(&handle, source.c_str(), ("kernels." + source_extension()).c_str(),
                    static_cast<int>(header_names_.size()), header_texts_.data(), header_names_.data());
  const std::shared_ptr<void> program(handle, [this](void* done) {
    if (done != nullptr) calls_.destroy(&done);
  });
  std::vector<const char*> options;
  for (const std::string& option : options_) options.push_back(option.c_str());
  if (result == 0) result = calls_.compile(handle, static_cast<int>(options.size()), options.data());
  if (result == kRtcOutOfMemory) fail(ErrorKind::out_of_memory, "{} ran out of memory.", title_);
  if (result != 0) {
    constexpr std::size_t kLongestLog = 4000;
    const std::string log = handle != nullptr ? read(handle, calls_.log_size, calls_.log) : "";
    fail(ErrorKind::internal, "{} could not compile a kernel (error {}):\n{}", title_, result,
         log.substr(0, std::min(log.find('\0'), kLongestLog)));
  }
  return read(handle, calls_.binary_size, calls_.binary);
}

}  // namespace gk::gpu
