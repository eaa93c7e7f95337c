// A Compiler on NVRTC or hipRTC, whose functions differ only in their names.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "targets/gpu/compiler.h"

namespace gk::gpu {

/// Each returns a status.
struct RtcCalls {
  int (*create)(void**, const char*, const char*, int, const char* const*, const char* const*);
  int (*compile)(void*, int, const char* const*);
  int (*log_size)(void*, std::size_t*);
  int (*log)(void*, char*);
  int (*binary_size)(void*, std::size_t*);
  int (*binary)(void*, char*);
  int (*destroy)(void**);
};

inline constexpr int kRtcOutOfMemory = 1;

class RtcCompiler : public Compiler {
 public:
  /// `title` names the library and its version. `own_headers` are the vendor's intrinsics.
  RtcCompiler(std::string title, const RtcCalls& calls, std::vector<std::string> options,
              const std::vector<Header>& own_headers);

  std::string identity() const override { return identity_; }
  std::string compile(const std::string& source) const override;

 private:
  std::string title_;
  RtcCalls calls_;
  std::vector<std::string> options_;
  std::string identity_;
  std::vector<const char*> header_names_;
  std::vector<const char*> header_texts_;
};

}  // namespace gk::gpu
